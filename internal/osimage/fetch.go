package osimage

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/sha512"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/durable/blob"
)

var checksumForm = regexp.MustCompile(`^(?:(?:sha256:)?([0-9a-f]{64})|(?:sha512:)?([0-9a-f]{128}))$`)

// Check returns what is wrong with the Source before any file is read.
func (s Source) Check() error {
	address, err := url.Parse(s.Disk)
	switch {
	case s.Architecture != "" && s.Architecture != "amd64" && s.Architecture != "arm64":
		return fmt.Errorf("--arch is %q; give amd64 or arm64", s.Architecture)
	case s.Checksum != "" && !checksumForm.MatchString(strings.ToLower(s.Checksum)):
		return errors.New("--checksum must be sha256: and 64 hexadecimal digits, or sha512: and 128")
	case !s.isURL():
		return nil
	case err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https":
		return errors.New("--disk must be a file, or an http or https URL")
	case s.Checksum == "":
		return errors.New("a URL needs --checksum sha256:… or sha512:…, as in the SHA256SUMS or SHA512SUMS that is published beside the image")
	}
	return nil
}

func (s Source) isURL() bool { return strings.Contains(s.Disk, "://") }

// shown is Disk without the password or signature that a URL may have.
func (s Source) shown() string {
	if address, err := url.Parse(s.Disk); s.isURL() && err == nil {
		return address.Scheme + "://" + address.Host + address.EscapedPath()
	}
	return s.Disk
}

// fetch returns the disk's file, once that has been checked against the checksum.
func (s Source) fetch(ctx context.Context, dir string, progress io.Writer) (file *os.File, err error) {
	if err := s.Check(); err != nil {
		return nil, err
	}
	if s.isURL() {
		fmt.Fprintln(progress, "Downloading", s.shown())
		file, err = s.download(ctx, dir)
	} else if info, absent := os.Stat(s.Disk); absent == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a file; --from takes a directory that `muster image build` has made", s.Disk)
	} else {
		file, err = os.Open(s.Disk)
	}
	if err == nil {
		err = s.verify(ctx, file)
	}
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

func (s Source) verify(ctx context.Context, file *os.File) error {
	parts := checksumForm.FindStringSubmatch(strings.ToLower(s.Checksum))
	if parts == nil {
		return nil
	}
	name, sum := "sha256", sha256.New()
	if parts[2] != "" {
		name, sum = "sha512", sha512.New()
	}
	if _, err := io.Copy(sum, unwrapper{ctx: ctx}.guard(io.NewSectionReader(file, 0, api.MaxImageDisk))); err != nil {
		return err
	}
	if got := fmt.Sprintf("%x", sum.Sum(nil)); got != cmp.Or(parts[1], parts[2]) {
		return fmt.Errorf("%s has the checksum %s:%s, which is not the one given. Take the checksum of this very file, as it is published, or fetch it again", s.shown(), name, got)
	}
	return nil
}

// errRefused is an answer that would be the same again.
var errRefused = errors.New("the server answered")

func (s Source) download(ctx context.Context, dir string) (*os.File, error) {
	file, err := os.CreateTemp(dir, "download-")
	if err != nil {
		return nil, err
	}
	mayPass := func(err error) bool {
		return !errors.Is(err, errRefused) && !errors.Is(err, errTooLarge) && ctx.Err() == nil
	}
	if err := retry.OnError(wait.Backoff{Steps: 5, Duration: 250 * time.Millisecond, Factor: 2}, mayPass, func() error { return s.resume(ctx, file) }); err != nil {
		return file, fmt.Errorf("downloading %s: %w. Check the URL and HTTPS_PROXY, or give --disk a file", s.shown(), err)
	}
	return file, ctx.Err()
}

// resume appends what the file lacks, or starts over if the server sends all of it.
func (s Source) resume(ctx context.Context, file *os.File) error {
	ctx, stall := blob.WatchStall(ctx)
	defer stall.Stop()
	has, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.Disk, nil)
	if err != nil {
		return err
	}
	// The checksum is that of the file as it is published, so the transport must not unpack it.
	request.Header.Set("Accept-Encoding", "identity")
	if has > 0 {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", has))
	}
	response, err := http.DefaultClient.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err
	} else if err != nil {
		return err
	}
	defer response.Body.Close()
	switch code := response.StatusCode; {
	case code >= http.StatusInternalServerError || code == http.StatusTooManyRequests:
		return fmt.Errorf("the server answered %d %s", code, http.StatusText(code))
	case code != http.StatusOK && code != http.StatusPartialContent:
		return fmt.Errorf("%w %d %s", errRefused, code, http.StatusText(code))
	case response.ContentLength > api.MaxImageDisk:
		return errTooLarge
	case code == http.StatusOK:
		has = 0
	}
	if err := file.Truncate(has); err != nil {
		return err
	}
	_, err = io.Copy(io.NewOffsetWriter(file, has), io.LimitReader(stall.Reader(response.Body), api.MaxImageDisk-has))
	return err
}
