package release

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// program is an ELF file with one segment, which holds its name.
func program(name, architecture string) []byte {
	header := elf.Header64{Type: uint16(elf.ET_EXEC), Version: 1, Ehsize: 64, Phoff: 64, Phentsize: 56, Phnum: 1}
	header.Machine = uint16(map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64, "riscv64": elf.EM_RISCV}[architecture])
	copy(header.Ident[:], elf.ELFMAG+"\x02\x01\x01")
	content, _ := binary.Append(nil, binary.LittleEndian, header)
	content, _ = binary.Append(content, binary.LittleEndian, elf.Prog64{Type: uint32(elf.PT_LOAD), Off: 120, Filesz: uint64(len(name))})
	return append(content, name...)
}

func tarball(architecture string, names ...string) []byte {
	var buffer bytes.Buffer
	packed := gzip.NewWriter(&buffer)
	archive := tar.NewWriter(packed)
	for _, name := range names {
		content := program(name, architecture)
		_ = archive.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(content))})
		_, _ = archive.Write(content)
	}
	_, _ = archive.Close(), packed.Close()
	return buffer.Bytes()
}

// makersSites has the files of v1.34.3 where their makers publish them, each with its own style of checksum.
func makersSites() map[string][]byte {
	site := map[string][]byte{}
	publish := func(dir, name string, content []byte, checksums string) {
		site[dir+name] = content
		site[dir+checksums] = fmt.Appendf(site[dir+checksums], "%x  %s\n", sha256.Sum256(content), name)
	}
	const runc = "/github.com/opencontainers/runc/releases/download/v1.5.2/"
	site[runc+"runc.sha256sum"] = []byte("-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA512\n\n")
	for _, arch := range []string{"amd64", "arm64"} {
		for _, name := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kube-proxy"} {
			path := "/dl.k8s.io/release/v1.34.3/bin/linux/" + arch + "/" + name
			site[path] = program(name, arch)
			site[path+".sha256"] = fmt.Appendf(nil, "%x", sha256.Sum256(site[path]))
		}
		etcd, containerd, cni := "etcd-v3.7.4-linux-"+arch, "containerd-static-2.3.7-linux-"+arch+".tar.gz", "cni-plugins-linux-"+arch+"-v1.9.1.tgz"
		publish("/github.com/etcd-io/etcd/releases/download/v3.7.4/", etcd+".tar.gz", tarball(arch, etcd+"/etcd", etcd+"/etcdctl"), "SHA256SUMS")
		publish("/github.com/containerd/containerd/releases/download/v2.3.7/", containerd,
			tarball(arch, "bin/containerd", "bin/ctr", "bin/containerd-shim-runc-v2", "bin/containerd-stress"), containerd+".sha256sum")
		publish(runc, "runc."+arch, program("runc", arch), "runc.sha256sum")
		publish("/github.com/containernetworking/plugins/releases/download/v1.9.1/", cni, tarball(arch, "./bridge", "./host-local", "./LICENSE"), cni+".sha256")
	}
	return site
}

const kubeletPath = "/dl.k8s.io/release/v1.34.3/bin/linux/amd64/kubelet"

// download fetches from a site that cuts the kubelet off so many times.
func download(t *testing.T, site map[string][]byte, cuts int32) (dir string, err error) {
	var served atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		content, ok := site[r.URL.Path]
		if !ok {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Length", fmt.Sprint(len(content)))
		if r.URL.Path == kubeletPath && served.Add(1) <= cuts {
			content = content[:len(content)/2]
		}
		_, _ = w.Write(content)
	}))
	defer server.Close()
	dir = t.TempDir()
	return dir, Download{Version: "v1.34.3", Architectures: []string{"amd64", "arm64"}, Mirror: server.URL + "/", Progress: io.Discard}.To(t.Context(), dir)
}

func TestDownloadGathersBothArchitecturesDespiteOneCut(t *testing.T) {
	dir, err := download(t, makersSites(), 1)
	if err != nil {
		t.Fatal(err)
	}
	files, err := Scan(dir)
	if err != nil {
		t.Fatal(err)
	}
	got := map[string]string{}
	for _, file := range files {
		got[file.Architecture] += file.Name + " "
	}
	const want = "cni/bridge cni/host-local containerd containerd-shim-runc-v2 ctr etcd kube-apiserver kube-controller-manager kube-proxy kube-scheduler kubelet runc "
	if got["amd64"] != want || got["arm64"] != want {
		t.Errorf("got %q, want for both %q", got, want)
	}
}

func TestDownloadChecksTheAddOns(t *testing.T) {
	site := makersSites()
	const traefik, metrics, definitions = "traefik/traefik/releases/%s/v3.7.23", "kubernetes-sigs/metrics-server/releases/%s/v0.8.1", "kubernetes-sigs/gateway-api/releases/%s/v1.5.1"
	assets := map[string][]string{}
	publish := func(project, name string, content []byte) {
		site["/github.com/"+fmt.Sprintf(project, "download")+"/"+name] = content
		assets[project] = append(assets[project], fmt.Sprintf(`{"name": %q, "digest": "sha256:%x"}`, name, sha256.Sum256(content)))
		site["/api.github.com/repos/"+fmt.Sprintf(project, "tags")] = fmt.Appendf(nil, `{"assets": [%s]}`, strings.Join(assets[project], ","))
	}
	var sums []byte
	for _, arch := range []string{"amd64", "arm64"} {
		name, archive := "traefik_v3.7.23_linux_"+arch+".tar.gz", tarball(arch, "LICENSE.md", "traefik")
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(archive), name)
		publish(traefik, name, archive)
		publish(metrics, "metrics-server-linux-"+arch, program("metrics-server", arch))
	}
	publish(traefik, "traefik_v3.7.23_checksums.txt", sums)
	publish(definitions, "standard-install.yaml", []byte("kind: CustomResourceDefinition"))
	dir, err := download(t, site, 0)
	if err != nil {
		t.Fatal(err)
	}
	files, err := Scan(dir)
	var got []string
	for _, file := range files {
		if api.IsAddOn(file.Name) {
			got = append(got, file.Architecture+"/"+file.Name)
		}
	}
	if want := "amd64/gateway-api.yaml amd64/metrics-server amd64/traefik arm64/gateway-api.yaml arm64/metrics-server arm64/traefik"; strings.Join(got, " ") != want || err != nil {
		t.Errorf("got %v: %v", got, err)
	}

	site["/github.com/"+fmt.Sprintf(definitions, "download")+"/standard-install.yaml"] = []byte("kind: Other")
	if _, err := download(t, site, 0); err == nil || !strings.Contains(err.Error(), "should be") {
		t.Errorf("a file that was tampered with gives %v", err)
	}
}

func TestABadDownloadLeavesNoFile(t *testing.T) {
	for complaint, spoil := range map[string]func(site map[string][]byte) (cuts int32){
		"unexpected EOF": func(map[string][]byte) int32 { return attempts },
		"should be":      func(site map[string][]byte) int32 { site[kubeletPath] = program("other", "amd64"); return 0 },
		"no SHA-256":     func(site map[string][]byte) int32 { site[kubeletPath+".sha256"] = []byte("<html>"); return 0 },
		"no such file":   func(site map[string][]byte) int32 { delete(site, kubeletPath); return 0 },
	} {
		t.Run(complaint, func(t *testing.T) {
			t.Parallel()
			site := makersSites()
			dir, err := download(t, site, spoil(site))
			if err == nil || !strings.Contains(err.Error(), complaint) || !strings.Contains(err.Error(), kubeletPath) {
				t.Errorf("got %v", err)
			}
			partial, _ := filepath.Glob(filepath.Join(dir, ".*"))
			if _, err := os.Stat(filepath.Join(dir, "amd64/kubelet")); err == nil || len(partial) > 0 {
				t.Errorf("a kubelet or partial files %v are left", partial)
			}
		})
	}
}
