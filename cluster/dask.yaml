# Dask's settings for a scheduler, its workers and facescale: TLS for all, and no HTTP pages.
# Name this file in DASK_CONFIG, and change /etc/facescale/tls to the folder that make-keys wrote.
distributed:
  comm:
    require-encryption: true
    default-scheme: tls
    tls:
      ca-file: &cert /etc/facescale/tls/tls.crt
      scheduler: &keys {cert: *cert, key: /etc/facescale/tls/tls.key}
      worker: *keys
      client: *keys
  scheduler:
    http: {routes: []}
  worker:
    http: {routes: []}
    memory: {pause: false}  # a worker paused by its share of a gallery would never go on
    profile: {enabled: false}
