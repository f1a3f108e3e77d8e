# Every cluster pulls Docker Hub's images from the site's mirror, and others through the site's proxy.
# The tenants that it names can read this login on their hosts, so give it no right but to pull:
#   kubectl --kubeconfig ~/.muster/config -n site create secret generic mirror --from-file ca.crt --from-file username --from-file password
apiVersion: muster.dev/v1
kind: SiteConfig
metadata:
  name: default
spec:
  registries:
    docker.io:
      mirrors: [https://mirror.example]
      caRef: {namespace: site, name: mirror}
      authRef: {namespace: site, name: mirror}
      tenants: [shop]
  proxy:
    https: http://site-proxy.example:3128
    noProxy: [mirror.example]
