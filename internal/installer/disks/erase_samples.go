//go:build linux

package disks

import (
	"bytes"
	cryptorand "crypto/rand"
	"fmt"
	"math/rand/v2"
)

// strata is the number of equal parts of a disk that each get a sample, at a random place.
const strata = 256

// samples are blocks that were given a marker.
type samples struct {
	marker []byte
	at     []extent
}

// mark writes samples all over the disk, so that an erase that does nothing shows even where the disk was blank.
func (d *device) mark() (samples, error) {
	s := samples{marker: []byte(cryptorand.Text()), at: []extent{{0, blockSize}}}
	blocks := d.size / blockSize
	for i := range int64(strata) {
		if from, to := blocks*i/strata, blocks*(i+1)/strata; to > from {
			s.at = append(s.at, extent{(from + rand.Int64N(to-from)) * blockSize, blockSize})
		}
	}
	s.at = append(s.at, extent{d.size - blockSize, blockSize})

	block := aligned(blockSize)
	copy(block, bytes.Repeat(s.marker, blockSize/len(s.marker)+1))
	for _, sample := range s.at {
		if _, err := d.WriteAt(block, sample.offset); err != nil {
			return s, err
		}
	}
	if err := d.Sync(); err != nil {
		return s, err
	}
	// A disk that drops writes would pass every later check.
	for _, sample := range s.at {
		content, err := d.read(sample)
		if err != nil {
			return s, err
		}
		if !bytes.Contains(content, s.marker) {
			return s, fmt.Errorf("the disk does not keep what is written at byte %d", sample.offset)
		}
	}
	return s, nil
}

func (d *device) verify(s samples, wantZeroes bool) error {
	for _, sample := range s.at {
		content, err := d.read(sample)
		if err != nil {
			return fmt.Errorf("reading samples back: %w", err)
		}
		if bytes.Contains(content, s.marker) || wantZeroes && !isAll(content, 0) {
			return fmt.Errorf("the disk reported success, but the sample at byte %d is not erased", sample.offset)
		}
	}
	return nil
}
