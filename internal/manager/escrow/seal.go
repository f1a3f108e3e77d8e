package escrow

import (
	"bytes"
	"compress/flate"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/muster/muster/internal/manager/backup"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

// ErrForeign is the error for what this site did not seal for that cluster.
var ErrForeign = errors.New("it is damaged, or this site did not seal it for that cluster")

// Contents are what a seal holds.
type Contents struct {
	protocol.EscrowStamp
	// Format is that of the store that the Records are from.
	Format int `json:"format"`
	*Records
}

// Digest is equal for Records that need no new seal.
func (r *Records) Digest() (digest [sha256.Size]byte) {
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(r)
	return [sha256.Size]byte(hash.Sum(nil))
}

// sealer has a key for one cluster of one site, so no host can pass a seal off as another cluster's.
func sealer(view store.View, key []byte, uid string) (cipher.AEAD, error) {
	if len(key) != store.KeySize {
		return nil, errors.New("there is no encryption key to seal with")
	}
	derived, err := hkdf.Key(sha256.New, key, nil, "muster.dev/escrow "+backup.SeriesOf(view).Site+" "+uid, store.KeySize)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(derived)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

// Seal returns the Escrow of Records from view, less its Claim. Secrets that would make it too large are left out:
// they can be applied again, and keys cannot.
func (r *Records) Seal(view store.View, key []byte) (*protocol.Escrow, error) {
	aead, err := sealer(view, key, r.Allocation.Name)
	if err != nil {
		return nil, err
	}
	stamp := protocol.EscrowStamp{Epoch: backup.SeriesOf(view).Epoch, Revision: view.Revision(), Generation: r.Cluster.Generation}
	var packed bytes.Buffer
	packer, _ := flate.NewWriter(&packed, flate.BestSpeed)
	if err := errors.Join(json.NewEncoder(packer).Encode(Contents{EscrowStamp: stamp, Format: view.Format(), Records: r}), packer.Close()); err != nil {
		return nil, err
	}
	if packed.Len()+aead.Overhead() > protocol.MaxEscrowBytes {
		if len(r.Secrets) == 0 {
			return nil, fmt.Errorf("the records of cluster %s take more than %d MiB", r.Allocation.Cluster, protocol.MaxEscrowBytes>>20)
		}
		lean := *r
		lean.Secrets = nil
		return lean.Seal(view, key)
	}
	return &protocol.Escrow{
		EscrowStamp: stamp, ClusterUID: r.Allocation.Name, Stage: r.Authorities.Rotation.Stage, Sealed: aead.Seal(nil, nil, packed.Bytes(), nil),
	}, nil
}

// Open unpacks nothing that has not been authenticated.
func Open(view store.View, key []byte, uid string, sealed []byte) (*Contents, error) {
	aead, err := sealer(view, key, uid)
	if err != nil {
		return nil, err
	}
	packed, err := aead.Open(nil, nil, sealed, nil)
	if err != nil {
		return nil, ErrForeign
	}
	contents := &Contents{}
	err = json.NewDecoder(flate.NewReader(bytes.NewReader(packed))).Decode(contents)
	if contents.Format > view.Format() {
		return nil, fmt.Errorf("it has format %d and the store has %d; run the Muster that the site had last, and let it raise the format", contents.Format, view.Format())
	}
	return contents, err
}
