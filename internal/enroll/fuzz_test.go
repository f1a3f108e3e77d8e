package enroll

import (
	"cmp"
	"net"
	"slices"
	"strings"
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

// A ProxyCommand goes to a shell, and its values may come from an inventory.
func FuzzAnExpandedValueStaysOneWord(f *testing.F) {
	f.Add("h1.example.com", "root")
	f.Add("a'; b $(c) `d` \\", "%h\n\"~")
	f.Add("", "#")
	f.Fuzz(func(t *testing.T, host, user string) {
		l := login{"hostname": {host}, "user": {user}}
		line := l.expand("nc %h %%h %r %z", Quote)
		// This is how a shell reads words that have only single quotes and escaped characters.
		words, quoted := []string{""}, false
		for i := 0; i < len(line); i++ {
			switch c := line[i]; {
			case c == '\'':
				quoted = !quoted
			case !quoted && c == ' ':
				words = append(words, "")
			case !quoted && strings.IndexByte("\t\n\"#$&()*;<>?[`{|~", c) >= 0:
				t.Fatalf("a shell would act on byte %d of %q", i, line)
			default:
				if !quoted && c == '\\' {
					i++
				}
				words[len(words)-1] += line[i : i+1]
			}
		}
		if want := []string{"nc", l.get("hostname"), "%h", l.get("user"), "%z"}; quoted || !slices.Equal(words, want) {
			t.Errorf("%q has the words %q, want %q", line, words, want)
		}
	})
}
