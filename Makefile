export CGO_ENABLED := 0

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
BINARY ?= bin/muster
LINTER_VERSION := v2.15.0
LINTER := $(shell go env GOPATH)/bin/golangci-lint-$(LINTER_VERSION)

.PHONY: dist try-packages reference build tools demo test lint bench soak

# bin/muster, static.
build:
	go build -ldflags '-s -w -X github.com/muster/muster/internal/buildinfo.version=$(VERSION)' -o $(BINARY) ./cmd/muster

# Archives, .deb and .rpm packages, container images and checksums, in dist/.
ARCHITECTURES ?= amd64 arm64
dist:
	@scripts/dist '$(VERSION)' $(ARCHITECTURES)

# Makes a real cluster with the .deb, and another with `go install`.
try-packages: tools dist
	@scripts/try-packages

# docs/reference, from the commands' help and the comments in api/.
reference:
	go test ./internal/cli -run TestReferenceIsCurrent -rewrite-reference

# Debian's packages, Kubernetes, etcd and Consul.
tools:
	@scripts/tools

# Five lab hosts, a highly available cluster on them, and an app's answer.
demo: tools build
	@scripts/demo

# One package at a time: a real cluster needs the processors to itself.
test: tools build
	@scripts/go-test -p 1 -timeout 25m ./...

bench: tools build
	@scripts/go-test -p 1 -timeout 60m -run '^$$' -bench . -benchmem ./...

# The end-to-end scenarios again and again, to find what fails only now and then.
ROUNDS ?= 10
soak: tools build
	@MUSTER_SOAK=true scripts/go-test -timeout 0 -count $(ROUNDS) -shuffle on -failfast -v ./e2e

lint: $(LINTER)
	$(LINTER) run ./...
	go vet ./...

$(LINTER):
	GOBIN=$@.partial go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINTER_VERSION)
	mv $@.partial/golangci-lint $@
	rmdir $@.partial
