package meter

import (
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func TestTheTimeOfAdmissionIsCharged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := Of(NewAccount("shop").Open(t.Context()))
		for range 1000 {
			if apierrors.IsTooManyRequests(m.Admit(func() error { time.Sleep(time.Second); return nil })) {
				return
			}
		}
		t.Error("an account kept the commits waiting for 1000 s")
	})
}
