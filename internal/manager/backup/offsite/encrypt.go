package offsite

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"filippo.io/age"

	"github.com/muster/muster/internal/keyring"
	"github.com/muster/muster/internal/manager/backup"
)

const (
	// suffix ends each object's name. An object is an age file (age-encryption.org/v1) with one stanza of this type.
	suffix     = ".age"
	stanzaType = "muster.dev/site-key"

	// stallLimit is how long a transfer may move nothing.
	stallLimit = 5 * time.Minute
)

// ErrDamaged marks an object that arrived, and is not what was sent under its name.
var ErrDamaged = errors.New("it is damaged, or was altered")

var errStalled = fmt.Errorf("the destination moved nothing for %s", stallLimit)

// siteKey binds an object's name, so that nobody can pass one object off as another.
func siteKey(keys keyring.Ring, name string) keyring.Age {
	return keyring.Age{Ring: keys, Type: stanzaType, Name: name}
}

// watched is a transfer's source. It ends the transfer when that stalls, and remembers its own failure.
type watched struct {
	io.Reader
	ctx    context.Context
	stall  *time.Timer
	failed error
}

func watch(ctx context.Context) (w *watched, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	w = &watched{ctx: ctx, stall: time.AfterFunc(stallLimit, func() { cancel(errStalled) })}
	return w, func() {
		w.stall.Stop()
		cancel(nil)
	}
}

func (w *watched) Read(into []byte) (n int, err error) {
	w.stall.Reset(stallLimit)
	if err = w.ctx.Err(); err == nil {
		n, err = w.Reader.Read(into)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		w.failed = err
	}
	return n, err
}

// cause prefers the first thing that went wrong to what followed from it.
func (w *watched) cause(err error) error {
	if err == nil {
		return nil
	}
	return cmp.Or(context.Cause(w.ctx), w.failed, err)
}

// send encrypts content as it streams. If reading it fails, no object is made.
func (d *Destination) send(ctx context.Context, name string, content io.Reader) error {
	source, stop := watch(ctx)
	defer stop()
	source.Reader = content
	encrypted, err := age.EncryptReader(source, siteKey(d.key.Newest(), name))
	if err != nil {
		return err
	}
	return source.cause(d.place.put(source.ctx, name+suffix, encrypted))
}

// receive gives read only what has been authenticated. An object that is cut short fails before its end.
func (d *Destination) receive(ctx context.Context, name string, read func(io.Reader) error) error {
	source, stop := watch(ctx)
	defer stop()
	object, err := d.place.get(source.ctx, name+suffix)
	if err != nil {
		return source.cause(err)
	}
	defer object.Close()
	source.Reader = object
	plain, err := age.Decrypt(source, siteKey(d.key, name))
	if missing, ok := errors.AsType[keyring.MissingError](err); ok {
		return backup.WrongKeyError{Needs: missing.ID, Has: d.key.ID()}
	} else if err != nil {
		return source.cause(ErrDamaged)
	}
	decrypted := &watched{Reader: plain, ctx: source.ctx, stall: source.stall}
	if err = read(decrypted); err != nil && decrypted.failed != nil {
		err = ErrDamaged
	}
	return source.cause(err)
}
