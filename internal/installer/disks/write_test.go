//go:build linux

package disks

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"testing"
	"testing/iotest"

	"github.com/muster/muster/internal/installer/disks/diskstest"
)

// noise has a whole chunk of zeroes in it, and a short last chunk.
func noise() []byte {
	image := make([]byte, headSize+2*chunkSize+blockSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(image)
	clear(image[headSize : headSize+chunkSize])
	return image
}

func TestWriteTouchesOnlyTheImagesPlaceAndTheBackupGPT(t *testing.T) {
	const size = 12 * mebibyte
	for _, sector := range []int{512, 4096} {
		device, file := diskstest.Loop(t, size, sector)
		fillWithSecrets(t, device, size)
		image, want := noise(), contentOf(t, file)
		copy(want, image)
		clear(want[size-tableSize-sector:])
		must(t, Write(t.Context(), device, iotest.DataErrReader(bytes.NewReader(image)), int64(len(image)), 0))
		if !bytes.Equal(contentOf(t, file), want) {
			t.Errorf("with sectors of %d bytes, the disk is not the image, then what it had, then no GPT", sector)
		}
	}
}

func TestAnImageThatDoesNotEndCleanlyLeavesNoPartitionTable(t *testing.T) {
	const size = 12 * mebibyte
	image := noise()
	then := func(content []byte, err error) io.Reader {
		return io.MultiReader(bytes.NewReader(content), iotest.ErrReader(err))
	}
	for _, c := range []struct {
		want string
		raw  io.Reader
	}{
		{"bad digest", then(image, errors.New("bad digest"))},
		{"with the last bytes", iotest.DataErrReader(then(image, errors.New("with the last bytes")))},
		{"broken", then(image[:6*mebibyte], errors.New("broken"))},
		{"shorter", bytes.NewReader(image[:len(image)-1])},
		{"longer", io.MultiReader(bytes.NewReader(image), bytes.NewReader(image))},
	} {
		disk := diskstest.File(t, "disk", size)
		fillWithSecrets(t, disk, size)
		wantError(t, Write(t.Context(), disk, c.raw, int64(len(image)), 0), c.want)
		content := contentOf(t, disk)
		if !isAll(content[:headSize], 0) || !isAll(content[size-512:], 0) {
			t.Errorf("%s: the disk may have a partition table", c.want)
		}
		if !bytes.HasPrefix(content[len(image):], []byte(secret)) {
			t.Errorf("%s: what lay behind the image is gone", c.want)
		}
	}
}

func TestWriteRefusesBeforeItWrites(t *testing.T) {
	disk := diskstest.File(t, "disk", 4*mebibyte)
	writeAt(t, disk, 0, []byte(secret))
	for size, want := range map[int64]string{0: "no whole number", 1000: "no whole number", 4 * mebibyte: "does not fit"} {
		wantError(t, Write(t.Context(), disk, bytes.NewReader(noise()), size, 0), want)
	}
	if !bytes.HasPrefix(contentOf(t, disk), []byte(secret)) {
		t.Error("the disk was written to")
	}
}

func TestWriteEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	image := noise()
	wantError(t, Write(ctx, diskstest.File(t, "disk", 12*mebibyte), bytes.NewReader(image), int64(len(image)), 0), "canceled")
}
