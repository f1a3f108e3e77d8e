apiVersion: v2
name: owners
description: An admission webhook that refuses ConfigMaps without the label owner, in namespaces labelled owners=required
version: 1.0.0
