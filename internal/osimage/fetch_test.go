package osimage

import (
	"bytes"
	"crypto/sha256"
	"crypto/sha512"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/diskfs/go-diskfs/partition/gpt"
)

func TestADownloadIsCheckedAndResumed(t *testing.T) {
	t.Parallel()
	_, content := makeDisk(t, 512, gpt.LinuxFilesystem)
	var resumed, restarted atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch ranged := r.Header.Get("Range") != ""; {
		case r.URL.Path == "/gone":
			http.NotFound(w, r)
		case r.URL.Path != "/disk" && !ranged:
			_, _ = w.Write(content[:1<<20])
			panic(http.ErrAbortHandler)
		case r.URL.Path == "/no-ranges":
			restarted.Add(1)
			_, _ = w.Write(content)
		default:
			if ranged {
				resumed.Add(1)
			}
			http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
		}
	}))
	defer server.Close()
	right, secret := fmt.Sprintf("sha256:%x", sha256.Sum256(content)), strings.Replace(server.URL, "//", "//me:secret@", 1)
	for _, c := range []struct{ url, checksum, refusal string }{
		{server.URL + "/disk", right, ""},
		{server.URL + "/disk", fmt.Sprintf("%X", sha512.Sum512(content)), ""},
		{server.URL + "/flaky", right, ""},
		{server.URL + "/no-ranges", right, ""},
		{server.URL + "/disk", "", "a URL needs --checksum"},
		{server.URL + "/disk", "md5:0123", "--checksum must be"},
		{secret + "/disk?signature=secret", "sha256:" + strings.Repeat("0", 64), "has the checksum " + right},
		{secret + "/gone?signature=secret", right, "404 Not Found"},
		{strings.Replace(secret, "http", "ftp", 1), right, "http or https"},
	} {
		var said strings.Builder
		disk, err := Source{Disk: c.url, Checksum: c.checksum}.pack(t.Context(), t.TempDir(), &said)
		fmt.Fprint(&said, err)
		if (err == nil) != (c.refusal == "") || !strings.Contains(said.String(), c.refusal) || strings.Contains(said.String(), "secret") ||
			err == nil && disk.RawSize != int64(len(content)) {
			t.Errorf("%+v gave %+v and said %q", c, disk, &said)
		}
	}
	if resumed.Load() != 1 || restarted.Load() != 1 {
		t.Errorf("%d downloads were resumed and %d started over, want one of each", resumed.Load(), restarted.Load())
	}
}
