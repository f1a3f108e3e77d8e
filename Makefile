export CGO_ENABLED := 0

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
BINARY ?= bin/muster
LINTER_VERSION := v2.15.0
LINTER := $(shell go env GOPATH)/bin/golangci-lint-$(LINTER_VERSION)

.PHONY: dist try-packages reference build tools demo test test-e2e test-race test-plain lint bench bench-fleet bench-image bench-builds
.PHONY: demo-recording demo-metal vm-image metal-image installer-files test-vm soak soak-histories soak-plants soak-real conformance conformance-suite replay fuzz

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

# docs/demo.svg, for the README.
demo-recording: tools build
	@scripts/demo-recording

# Every test once, in two lanes. A real cluster needs the processors nearly to itself, so the other lane takes
# one package at a time. Those end-to-end tests that mostly wait come last, in two halves, so that both lanes end together.
WAITING_1 := ^Test(YearsOfACluster|NoRoutineWorkErasesAVolume)$$
WAITING_2 := ^Test(RepairAndPlannedWork|CertificatesAndAgents)$$
test: tools build
	-@scripts/build-released
	@$(MAKE) --no-print-directory --keep-going --jobs 2 test-e2e test-race test-waiting-1 test-waiting-2 test-plain

test-e2e:
	@scripts/go-test -timeout 50m -skip '$(WAITING_1)|$(WAITING_2)' ./e2e

test-race:
	@scripts/go-test -race -p 1 -timeout 40m $$(scripts/test-packages race)

test-plain:
	@scripts/go-test -p 1 -timeout 25m $$(scripts/test-packages plain)

test-waiting-%:
	@scripts/go-test -timeout 25m -run '$(WAITING_$*)' ./e2e

# QEMU, the Debian that `lab up --vms` boots, and the Image that `lab up --bare` installs.
vm-image: metal-image
	@scripts/vm-image

metal-image: build
	@scripts/metal-image $(BINARY)

# QEMU, and only those files of that Image that boot the installer.
installer-files: build
	@scripts/metal-image $(BINARY) --installer-only

# A blank virtual server that is off, installed, made a node, and a pod's answer from it.
demo-metal: tools build vm-image
	@scripts/demo-metal

# Muster on Debian, under systemd. Run it after any change to what a host does.
test-vm: tools vm-image build
	@DIST=bin/dist scripts/dist '$(VERSION)' amd64 >/dev/null
	@MUSTER_VM=true scripts/go-test -count 1 -p 1 -timeout 3h -v -run '^TestVM' ./e2e ./internal/installer/linux ./internal/machine/netboot

bench: bench-builds
	@scripts/go-test -p 1 -timeout 90m -run '^$$' -bench . -benchmem ./...

# Only the fleet's benchmark, beside the last release.
bench-fleet: bench-builds
	@scripts/go-test -timeout 90m -run '^$$' -bench '^BenchmarkFleet$$' ./e2e

# Writing an image in a virtual machine, beside curl, zstd and dd.
bench-image: tools metal-image
	@MUSTER_VM=true scripts/go-test -timeout 1h -run '^$$' -bench '^BenchmarkWriteImage$$' -benchtime 3x ./internal/installer/linux

bench-builds: tools build
	@scripts/build-released --bench
	@go test -c -o bin/placement.test ./internal/placement

# All the long tests; see docs/evidence.md.
soak: soak-histories soak-plants soak-real fuzz

# On each store, HISTORIES histories of FAULTS faults, and a tenth as many that start on the last release; and a crash at every commit of a cluster's life.
SEED ?= $(shell date +%s)
HISTORIES ?= 10
FAULTS ?= 1000
soak-histories: tools
	@scripts/build-released --soak
	@MUSTER_SOAK=true scripts/go-test -count 1 -timeout 5h -v ./soak -seed $(SEED) -histories $(HISTORIES) -faults $(FAULTS)

# One history again.
STORE ?= embedded
replay: tools
	@scripts/build-released --soak
	@MUSTER_SOAK=true scripts/go-test -count 1 -timeout 1h -v -run 'TestHistories/^$(STORE)$$' ./soak -seed $(SEED) -faults $(FAULTS)

soak-plants: tools
	@scripts/plant

# The end-to-end tests with those that `make test` leaves out, the faults on a real cluster among them.
soak-real: tools build conformance-suite
	@MUSTER_SOAK=true scripts/go-test -count 1 -timeout 3h -v ./e2e -seed $(SEED)

# The Gateway API's conformance suite against a lab cluster. soak-real includes it.
conformance: tools build conformance-suite
	@MUSTER_SOAK=true scripts/go-test -count 1 -timeout 1h -v -run '^TestGatewayAPIConformance$$' ./e2e

conformance-suite:
	@cd conformance && go test -c -o ../bin/conformance.test . && go build -o ../bin/echo-basic sigs.k8s.io/gateway-api/conformance/echo-basic

FUZZTIME ?= 15s
fuzz:
	@scripts/fuzz $(FUZZTIME)

lint: $(LINTER)
	$(LINTER) run ./...
	cd e2e/issuer && $(LINTER) run ./...
	go vet ./...
	tsc -p internal/console/page/jsconfig.json

$(LINTER):
	GOBIN=$@.partial go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINTER_VERSION)
	mv $@.partial/golangci-lint $@
	rmdir $@.partial
