package enroll

import "testing"

func FuzzATargetParsesBack(f *testing.F) {
	for _, seed := range []string{"h1", "me@h1.example:2222", "fd00::1", "[fd00::1]:22", "a@b@[fe80::1%eth0]", "-oProxyCommand=x", "h1:0"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		target, err := ParseTarget(text, "root")
		if err != nil {
			return
		}
		again, err := ParseTarget(target.User+"@"+target.address(), "other")
		if again.Text = text; err != nil || again != target {
			t.Errorf("%+v becomes %+v, %v", target, again, err)
		}
	})
}
