workers: 1
# Each cluster's stage, by its name.
clusters: {canary: canary, shop: production}
