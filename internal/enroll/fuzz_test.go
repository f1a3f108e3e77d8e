package enroll

import (
	"cmp"
	"net"
	"testing"
)

func FuzzATargetParsesBack(f *testing.F) {
	for _, seed := range []string{"h1", "me@h1.example:2222", "fd00::1", "[fd00::1]:22", "a@b@[fe80::1%eth0]", "-oProxyCommand=x", "h1:0"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		target, err := ParseTarget(text)
		if err != nil {
			return
		}
		target.User, target.Port = cmp.Or(target.User, "root"), cmp.Or(target.Port, "22")
		again, err := ParseTarget(target.User + "@" + net.JoinHostPort(target.Host, target.Port))
		if again.Text = text; err != nil || again != target {
			t.Errorf("%+v becomes %+v, %v", target, again, err)
		}
	})
}
