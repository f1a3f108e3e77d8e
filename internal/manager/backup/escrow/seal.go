package escrow

import (
	"bytes"
	"compress/flate"
	"context"
	"crypto/cipher"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"github.com/muster/muster/internal/keyring"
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
func sealer(view store.View, key keyring.Ring, uid string) (cipher.AEAD, error) {
	if !key.IsValid() {
		return nil, errors.New("there is no encryption key to seal with")
	}
	return key.Derive("muster.dev/escrow " + backup.SeriesOf(view).Site + " " + uid).AEAD()
}

// packers are kept, since making one costs more than packing a small cluster's records.
var packers = sync.Pool{New: func() any {
	packer, _ := flate.NewWriter(nil, flate.BestSpeed)
	return packer
}}

// Seal returns the Escrow of Records from view, under the newest key and less its Claim.
// Secrets that would make it too large are left out:
// they can be applied again, and keys cannot.
func (r *Records) Seal(view store.View, key keyring.Ring) (*protocol.Escrow, error) {
	aead, err := sealer(view, key, r.Allocation.Name)
	if err != nil {
		return nil, err
	}
	stamp := protocol.EscrowStamp{Epoch: backup.SeriesOf(view).Epoch, Revision: view.Revision(), Generation: r.Cluster.Generation, Key: key.ID()}
	var packed bytes.Buffer
	packer := packers.Get().(*flate.Writer)
	defer packers.Put(packer)
	packer.Reset(&packed)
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

// Caller asks a host's agent.
type Caller func(ctx context.Context, host string, call protocol.Call) (*protocol.Reply, error)

// Fetch returns the seal that a host keeps, which is empty if it keeps none.
func Fetch(ctx context.Context, call Caller, host string) (sealed []byte, err error) {
	for len(sealed) <= protocol.MaxEscrowBytes {
		reply, err := call(ctx, host, protocol.Call{Escrow: &protocol.EscrowCall{Offset: len(sealed)}})
		if err != nil {
			return nil, err
		}
		if sealed = append(sealed, reply.Escrow...); len(reply.Escrow) < protocol.EscrowPageBytes {
			break
		}
	}
	return sealed, nil
}

func unseal(view store.View, keys keyring.Ring, uid string, sealed []byte) ([]byte, error) {
	for _, key := range keys.Keys() {
		aead, err := sealer(view, key, uid)
		if err != nil {
			return nil, err
		}
		if packed, err := aead.Open(nil, nil, sealed, nil); err == nil {
			return packed, nil
		}
	}
	return nil, ErrForeign
}

// Check returns ErrForeign unless one of the keys opens a seal.
func Check(view store.View, keys keyring.Ring, uid string, sealed []byte) error {
	_, err := unseal(view, keys, uid, sealed)
	return err
}

// Open tries each of the keys, and unpacks nothing that has not been authenticated.
func Open(view store.View, keys keyring.Ring, uid string, sealed []byte) (*Contents, error) {
	packed, err := unseal(view, keys, uid, sealed)
	if err != nil {
		return nil, err
	}
	contents := &Contents{}
	err = json.NewDecoder(flate.NewReader(bytes.NewReader(packed))).Decode(contents)
	if contents.Format > view.Format() {
		return nil, fmt.Errorf("it has format %d and the store has %d; run the Muster that the site had last, and let it raise the format", contents.Format, view.Format())
	}
	return contents, err
}
