apiVersion: v2
name: fleet
description: A template and its clusters, for Muster's own API
version: 0.1.0
