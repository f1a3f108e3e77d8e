package meter_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/muster/muster/internal/manager/auth/meter"
)

func open(t *testing.T, account *meter.Account) *meter.Meter {
	return meter.Of(account.Open(t.Context()))
}

func TestRatesHoldOverTime(t *testing.T) {
	for name, c := range map[string]struct {
		charge                func(*meter.Meter) error
		bytes, burst, aSecond int
	}{
		"large writes": {func(m *meter.Meter) error { return m.Write(1 << 20) }, 1 << 20, 32 << 20, meter.WrittenPerSecond},
		"small writes": {func(m *meter.Meter) error { return m.Write(10) }, meter.LeastWrite, 32 << 20, meter.WrittenPerSecond},
		"reads":        {func(m *meter.Meter) error { return m.Read(8 << 20) }, 8 << 20, 64 << 20, meter.ReadPerSecond},
	} {
		synctest.Test(t, func(t *testing.T) {
			account, passed := meter.NewAccount("shop"), 0
			for range 100 * 100 {
				m := open(t, account)
				if err := c.charge(m); err == nil {
					passed += c.bytes
				} else if !apierrors.IsTooManyRequests(err) {
					t.Fatal(err)
				}
				m.Close()
				time.Sleep(10 * time.Millisecond)
			}
			if want := c.burst + 100*c.aSecond; passed < want-c.aSecond || passed > want+c.bytes {
				t.Errorf("%s: %d MiB passed in 100 s, want %d", name, passed>>20, want>>20)
			}
		})
	}
}

func TestMemoryIsBoundedAndGivenBack(t *testing.T) {
	account := meter.NewAccount("shop")
	alone, second := open(t, account), open(t, account)
	if err := alone.Read(40 << 20); err != nil {
		t.Errorf("a large list by itself: %v", err)
	}
	if second.Write(1<<20) == nil || second.Write(100) != nil {
		t.Error("beside it, only small requests should pass")
	}
	alone.Close()

	var watches []*meter.Meter
	for len(watches) < 100 {
		m := open(t, account)
		if m.Stream(t.Context(), 256<<10) != nil {
			break
		}
		watches = append(watches, m)
	}
	if len(watches) != 16 {
		t.Fatalf("%d watches on large objects are open", len(watches))
	}
	watches[0].Close()
	if err := errors.Join(second.Write(1<<20), open(t, account).Stream(t.Context(), 256<<10)); err != nil {
		t.Errorf("after others have closed: %v", err)
	}
}

func TestWorkThatWaitsEndsWithItsRequest(t *testing.T) {
	account := meter.NewAccount("shop")
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	err := open(t, account).Work(t.Context(), func() error {
		return open(t, account).Work(gone, func() error { return errors.New("it ran beside another") })
	})
	if !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
}
