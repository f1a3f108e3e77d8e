//go:build linux

package linux

import (
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/testenv"
)

// stockPrograms copies this machine's own, with their libraries.
const stockPrograms = `mkdir added/stock
	for name in curl zstd dd; do cp -L "$(command -v $name)" $(ldd "$(command -v $name)" | grep -o '/[^ ]*') added/stock/; done`

// plainDownload runs beside the installer, whenever the manager lets it.
const plainDownload = `stock() { program=$1; shift; /stock/ld-linux-x86-64.so.2 --library-path /stock /stock/$program "$@"; }
	fetch() { stock curl --silent --fail --insecure ` + managerURL + `$1; }
	set -o pipefail
	(until [ -e /dev/nvme0n1 ]; do /busybox sleep 1; done; while /busybox sleep 1; do
		fetch /start && fetch ` + protocol.InstallerDiskPath + ` | stock zstd -d |
			stock dd of=/dev/nvme0n1 bs=4M iflag=fullblock oflag=direct conv=fsync status=none && fetch /done
	done) &`

// BenchmarkWriteImage has one virtual machine write Debian in turn as the installer does, and by curl, zstd and dd.
func BenchmarkWriteImage(b *testing.B) {
	needVM(b)
	testenv.Need(b, "curl", "ldd")
	vm := newVirtualMachine(b, metalDir+"/disk.raw")
	sh(b, stockPrograms+"; ip address add $1/24 dev switch", managerAddress)
	manager := newManager(b, metalDir+"/disk.raw")
	start, took := make(chan struct{}), make(chan time.Duration, 1)
	var begun time.Time
	manager.HandleFunc("/start", func(_ http.ResponseWriter, r *http.Request) {
		select {
		case <-start:
			manager.mu.Lock()
			defer manager.mu.Unlock()
			begun = time.Now()
		case <-r.Context().Done():
		}
	})
	manager.HandleFunc("/done", func(http.ResponseWriter, *http.Request) {
		manager.mu.Lock()
		defer manager.mu.Unlock()
		took <- time.Since(begun)
	})
	var last protocol.InstallStep
	manager.onReport = func(report protocol.InstallerReport) {
		switch step := report.Step; step {
		case last:
		case protocol.StepWriting:
			begun = time.Now()
		case protocol.StepConfiguring:
			manager.order = nil
			took <- time.Since(begun)
		}
		last = report.Step
	}
	config := manager.config(staticUplink())
	config.MAC = vm.card(1)
	vm.disk("system", "8G", "nvme")
	vm.bootInstaller(config, plainDownload)
	await := func(what string) (seconds float64) {
		vm.await(what, func() error {
			select {
			case duration := <-took:
				seconds = duration.Seconds()
				return nil
			default:
				return errors.New("it has not")
			}
		})
		return seconds
	}

	var muster, plain, rounds float64
	for b.Loop() {
		manager.orderInstall(fmt.Sprint("order-", rounds))
		muster += await("the installer has written the image")
		// Both write to a disk that holds nothing.
		sh(b, "fallocate --punch-hole --length 8G system")
		go func() { start <- struct{}{} }()
		plain += await("dd has written the image")
		rounds++
	}
	sh(b, `cmp --bytes $1 system "$2"`, fmt.Sprint(manager.image.RawSize), metalDir+"/disk.raw")
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(muster/rounds, "muster-s")
	b.ReportMetric(plain/rounds, "plain-s")
	b.ReportMetric(muster/plain, "ratio")
}
