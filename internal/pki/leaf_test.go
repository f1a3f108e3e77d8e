package pki

import (
	"bytes"
	"crypto"
	"crypto/ecdh"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"math/big"
	"net"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// signWithLibrary is what Sign is held to.
func signWithLibrary(a *Authority, public crypto.PublicKey, profile Profile, now time.Time, serial *big.Int) ([]byte, error) {
	template := &x509.Certificate{
		SerialNumber: serial, Subject: pkix.Name{CommonName: profile.Name, Organization: profile.Groups},
		NotBefore: now.Add(-Backdate), NotAfter: now.Add(min(profile.Lifetime, a.Certificate.NotAfter.Sub(now))),
		KeyUsage: x509.KeyUsageDigitalSignature, BasicConstraintsValid: true,
	}
	if profile.Client {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageClientAuth)
	}
	if len(profile.Serves) > 0 {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
	}
	for _, name := range profile.Serves {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	return x509.CreateCertificate(rand.Reader, template, a.Certificate, public, a.key.PrivateKey)
}

func TestALeafHasTheBytesThatTheLibraryGivesIt(t *testing.T) {
	keys := []crypto.PublicKey{
		NewKey().Public(), must(ecdsa.GenerateKey(elliptic.P384(), rand.Reader)).Public(),
		ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)).Public(), must(rsa.GenerateKey(rand.Reader, 1024)).Public(),
	}
	names := rapid.OneOf(rapid.StringN(1, 300, -1), rapid.StringMatching(`[ -~]{1,6}`), rapid.StringMatching(`system:[a-z:-]{1,200}`))
	served := rapid.OneOf(rapid.StringMatching(`(\*\.)?[a-z0-9-]{1,63}(\.[a-z]{1,9}){0,3}`), rapid.SampledFrom([]string{"10.0.0.1", "::1", "fd00::7", "::ffff:192.0.2.1"}))
	rapid.Check(t, func(t *rapid.T) {
		now := time.Date(rapid.IntRange(2020, 2060).Draw(t, "year"), 12, 31, 23, 30, 0, 999, time.FixedZone("", -7200))
		ca, public := must(NewAuthority("the CA", now).Authority()), keys[rapid.IntRange(0, len(keys)-1).Draw(t, "key")]
		profile := Profile{
			Name: names.Draw(t, "name"), Groups: rapid.SliceOfN(names, 0, 4).Draw(t, "groups"), Client: rapid.Bool().Draw(t, "client"),
			Serves: rapid.SliceOfN(served, 0, 12).Draw(t, "serves"), Lifetime: time.Duration(rapid.Int64Range(0, int64(20*Year)).Draw(t, "lifetime")),
		}
		if !profile.Client && len(profile.Serves) > 0 && rapid.Bool().Draw(t, "nameless") {
			profile.Name = ""
		}
		text, err := ca.Sign(public, profile, now)
		if err != nil {
			t.Fatal(err)
		}
		ours, err := ParseCertificate(text)
		if err != nil {
			t.Fatal(err)
		}
		if err := ours.CheckSignatureFrom(ca.Certificate); err != nil {
			t.Fatal(err)
		}
		theirs := must(x509.ParseCertificate(must(signWithLibrary(ca, public, profile, now, ours.SerialNumber))))
		if !bytes.Equal(ours.RawTBSCertificate, theirs.RawTBSCertificate) {
			t.Fatalf("got\n%x\nwant\n%x", ours.RawTBSCertificate, theirs.RawTBSCertificate)
		}
	})
}

func TestWhatNoCertificateCanSayIsRefused(t *testing.T) {
	pair := NewAuthority("the CA", time.Now())
	ca, key := must(pair.Authority()), NewKey().Public()
	for _, profile := range []Profile{{}, {Client: true, Serves: []string{"a"}}, {Name: "\xff"}, {Name: "a", Groups: []string{"\xff"}}, {Name: "a", Serves: []string{"bücher.example"}}} {
		if _, err := ca.Sign(key, profile, time.Now()); err == nil {
			t.Errorf("signed %+v", profile)
		}
	}
	for _, public := range []crypto.PublicKey{nil, must(ecdh.X25519().GenerateKey(rand.Reader)).Public()} {
		if _, err := ca.Sign(public, Profile{Name: "a"}, time.Now()); err == nil {
			t.Errorf("signed a %T", public)
		}
	}
	pair.Key = NewKey().PEM()
	if _, err := pair.Authority(); err == nil {
		t.Error("took a CA whose key is another's")
	}
}

func BenchmarkSign(b *testing.B) {
	ca, key := must(NewAuthority("the CA", time.Now()).Authority()), NewKey().Public()
	profile := Profile{Name: "system:node:h1", Groups: []string{"system:nodes"}, Client: true, Serves: []string{"h1", "10.0.0.1"}, Lifetime: Year}
	b.Run("ours", func(b *testing.B) {
		for b.Loop() {
			must(ca.Sign(key, profile, time.Now()))
		}
	})
	b.Run("library", func(b *testing.B) {
		for b.Loop() {
			must(signWithLibrary(ca, key, profile, time.Now(), nil))
		}
	})
}
