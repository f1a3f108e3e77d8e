// Package s3test runs a real S3 server, SeaweedFS, for tests.
package s3test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/testenv"
)

const program = "/usr/local/lib/muster/tools/weed"

// The one login and the one bucket of a Server.
const (
	AccessKey = "test-access-key"
	SecretKey = "test-secret-key"
	Bucket    = "backups"
)

// Server is killed when the test ends.
type Server struct {
	// Endpoint is its URL, and Authority the PEM that it is trusted by.
	Endpoint, Authority string
	Client              *minio.Client
}

// Start returns once the bucket takes writes. The server uses fixed ports of an address that the test's sealed network must have.
func Start(t testing.TB, address netip.Addr) *Server {
	t.Helper()
	testenv.NeedRoot(t)
	testenv.Need(t, program)
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir, root := t.TempDir(), pki.NewAuthority("s3", time.Now())
	authority, err := root.Authority()
	must(err)
	serving, err := authority.Issue(pki.Profile{Name: "s3", Serves: []string{address.String()}, Lifetime: time.Hour}, time.Now())
	must(err)
	write := func(name, content string) string {
		must(os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
		return filepath.Join(dir, name)
	}
	logins := fmt.Sprintf(`{"identities": [{"name": "test", "credentials": [{"accessKey": %q, "secretKey": %q}], "actions": ["Admin", "Read", "Write", "List"]}]}`, AccessKey, SecretKey)
	cmd := exec.Command(program, "server", "-dir="+dir, "-ip="+address.String(), "-ip.bind="+address.String(),
		"-master.telemetry=false", "-master.electionTimeout=300ms", "-master.volumeSizeLimitMB=1024", "-volume.max=64", "-volume.minFreeSpace=0",
		"-filer.localSocket=filer.sock", "-s3", "-s3.localSocket=s3.sock", "-s3.port=8333", "-s3.port.iceberg=0", "-s3.config="+write("logins.json", logins),
		"-s3.cert.file="+write("tls.crt", serving.Certificate), "-s3.key.file="+write("tls.key", serving.Key))
	log, err := os.Create(filepath.Join(dir, "log"))
	must(err)
	defer log.Close()
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.Env = dir, log, log, []string{"HOME=" + dir, "TMPDIR=" + dir}
	must(cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		if said, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("the log of the S3 server ends:\n%s", said[max(0, len(said)-1500):])
		}
	})

	host := netip.AddrPortFrom(address, 8333).String()
	s := &Server{Endpoint: "https://" + host, Authority: root.Certificate}
	trusted := x509.NewCertPool()
	trusted.AddCert(authority.Certificate)
	s.Client, err = minio.New(host, &minio.Options{
		Creds: credentials.NewStaticV4(AccessKey, SecretKey, ""), Secure: true, MaxRetries: 1,
		Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: trusted}},
	})
	must(err)
	testenv.Eventually(t, "the S3 server takes writes", func() error {
		// This fails once the bucket is there, and otherwise so does the write.
		_ = s.Client.MakeBucket(t.Context(), Bucket, minio.MakeBucketOptions{})
		_, err := s.Client.PutObject(t.Context(), Bucket, "probe", strings.NewReader("probe"), 5, minio.PutObjectOptions{})
		return err
	})
	return s
}
