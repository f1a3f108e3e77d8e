package installer

import (
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"

	"github.com/klauspost/compress/zstd"

	"github.com/muster/muster/internal/protocol"
)

func (j *job) write(ctx context.Context) error {
	fetched := &download{job: j, ctx: ctx, sum: sha256.New()}
	defer fetched.drop()
	// Nothing is written, and no decoder holds memory, while the image waits its turn.
	compressed := bufio.NewReader(fetched)
	if _, err := compressed.Peek(1); err != nil {
		return err
	}
	raw, err := zstd.NewReader(compressed)
	if err != nil {
		return err
	}
	defer raw.Close()
	var dataOffset int64
	if j.order.KeepData {
		dataOffset = j.order.Target.DataOffset
	}
	return j.Machine.Write(ctx, j.system, raw, j.order.Image.RawSize, dataOffset)
}

// download reads the order's disk from whichever manager serves it, and resumes where it was cut off.
// It keeps trying, since the manager has the deadline. It ends with an error unless the digest is right.
type download struct {
	*job
	ctx  context.Context
	body io.ReadCloser
	read int64
	sum  hash.Hash
}

func (d *download) Read(p []byte) (int, error) {
	image := d.order.Image
	for d.read < image.Size {
		n, err := d.next(p[:min(int64(len(p)), image.Size-d.read)])
		if n > 0 {
			d.read += int64(n)
			d.sum.Write(p[:n])
			d.note(func(r *protocol.InstallerReport) { r.Detail, r.Percent = "", int(100*d.read/image.Size) })
			return n, nil
		}
		if err == nil {
			continue
		}
		d.drop()
		d.note(func(r *protocol.InstallerReport) { r.Detail = "waiting: " + err.Error() })
		if err := d.pause(d.ctx); err != nil {
			return 0, err
		}
	}
	if fmt.Sprintf("sha256:%x", d.sum.Sum(nil)) != image.Digest {
		return 0, errors.New("the image does not match its digest, so a manager's copy is damaged. Have an administrator add the Image again at each manager")
	}
	return 0, io.EOF
}

func (d *download) next(p []byte) (n int, err error) {
	if d.body == nil {
		if d.body, err = d.managers.disk(d.ctx, d.read); err != nil {
			return 0, err
		}
	}
	return d.body.Read(p)
}

func (d *download) drop() {
	if d.body != nil {
		_ = d.body.Close()
		d.body = nil
	}
}
