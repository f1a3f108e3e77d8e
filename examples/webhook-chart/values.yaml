image: docker.io/library/haproxy:2.6
