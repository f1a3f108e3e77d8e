package console

import (
	"crypto/subtle"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// policy lets the page load only its own files, and has the browser refuse to parse any string as markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// guard admits only the console's own page. The secret is in the path: a cookie would go to every port of 127.0.0.1.
func (c *Console) guard(next http.Handler) http.Handler {
	next = http.StripPrefix("/"+c.secret, next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", policy)
		header.Set("Cross-Origin-Opener-Policy", "same-origin")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cache-Control", "no-store")
		first, _, hasMore := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
		switch {
		case !namesLoopback(r.Host):
			http.Error(w, "The console answers only as 127.0.0.1 or localhost.", http.StatusForbidden)
		case fromAnotherPage(r):
			http.Error(w, "The console does not answer other pages. Paste its address into the address bar.", http.StatusForbidden)
		case r.Method != http.MethodGet && r.Method != http.MethodHead:
			header.Set("Allow", "GET, HEAD")
			http.Error(w, "The console is read only.", http.StatusMethodNotAllowed)
		case same(first, c.secret) && hasMore:
			next.ServeHTTP(w, r)
		case same(first, c.secret), same(first, c.ticket) && !c.ticketUsed.Swap(true):
			http.Redirect(w, r, "/"+c.secret+"/", http.StatusSeeOther)
		default:
			http.Error(w, "Open the whole address that `muster console` printed. It changes at each start.", http.StatusForbidden)
		}
	})
}

// namesLoopback stops a page whose own name has been pointed at 127.0.0.1. Any port will do, for the sake of ssh -L.
func namesLoopback(host string) bool {
	return slices.Contains([]string{"127.0.0.1", "localhost", "::1"}, (&url.URL{Host: host}).Hostname())
}

func fromAnotherPage(r *http.Request) bool {
	site, origin := r.Header.Get("Sec-Fetch-Site"), r.Header.Get("Origin")
	return !slices.Contains([]string{"", "none", "same-origin"}, site) || (origin != "" && origin != "http://"+r.Host)
}

func same(given, secret string) bool {
	return subtle.ConstantTimeCompare([]byte(given), []byte(secret)) == 1
}
