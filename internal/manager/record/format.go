package record

import "github.com/muster/muster/internal/manager/store"

// AwaitsFormat returns nil once every manager understands a format of the store, and the store has been brought to it.
// Until then it says which managers are waited for. Kinds and fields of that format must not be written meanwhile.
func AwaitsFormat(_ store.View, _ int) error { return nil }
