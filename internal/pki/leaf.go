package pki

import (
	"bytes"
	"crypto"
	"crypto/ecdh"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/asn1"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/crypto/cryptobyte"
	der "golang.org/x/crypto/cryptobyte/asn1"
)

// Profile is what a certificate says.
type Profile struct {
	Name   string
	Groups []string
	// Client lets the holder authenticate as Name and Groups.
	Client bool
	// Serves are the DNS names and addresses that the holder may serve.
	Serves   []string
	Lifetime time.Duration
}

// The object identifiers of RFC 5280, 5480 and 5758.
var (
	oidCommonName       = asn1.ObjectIdentifier{2, 5, 4, 3}
	oidOrganization     = asn1.ObjectIdentifier{2, 5, 4, 10}
	oidKeyUsage         = asn1.ObjectIdentifier{2, 5, 29, 15}
	oidSubjectAltName   = asn1.ObjectIdentifier{2, 5, 29, 17}
	oidBasicConstraints = asn1.ObjectIdentifier{2, 5, 29, 19}
	oidAuthorityKeyID   = asn1.ObjectIdentifier{2, 5, 29, 35}
	oidExtKeyUsage      = asn1.ObjectIdentifier{2, 5, 29, 37}
	oidServerAuth       = asn1.ObjectIdentifier{1, 3, 6, 1, 5, 5, 7, 3, 1}
	oidClientAuth       = asn1.ObjectIdentifier{1, 3, 6, 1, 5, 5, 7, 3, 2}
	oidECDSAWithSHA256  = asn1.ObjectIdentifier{1, 2, 840, 10045, 4, 3, 2}
	oidECPublicKey      = asn1.ObjectIdentifier{1, 2, 840, 10045, 2, 1}
	oidP256             = asn1.ObjectIdentifier{1, 2, 840, 10045, 3, 1, 7}
)

type builder = *cryptobyte.Builder

// Sign issues a certificate for a public key. It never outlasts the CA.
//
// The bytes are those of x509.CreateCertificate, and a test holds them to that. That function takes over twice as long,
// mostly to verify the signature that it has just made, and a new cluster of ten hosts needs 73 certificates.
func (a *Authority) Sign(public crypto.PublicKey, profile Profile, now time.Time) (string, error) {
	// A first byte from 0x40 to 0x7f makes the number positive, and its encoding the shortest.
	serial := make([]byte, 20)
	_, _ = rand.Read(serial)
	serial[0] = serial[0]&0x3f | 0x40

	b := cryptobyte.NewBuilder(make([]byte, 0, 768))
	b.AddASN1(der.SEQUENCE, func(b builder) {
		b.AddASN1(der.Tag(0).Constructed().ContextSpecific(), func(b builder) { b.AddASN1Int64(2) })
		addBytes(b, der.INTEGER, serial)
		addAlgorithm(b)
		b.AddBytes(a.Certificate.RawSubject)
		b.AddASN1(der.SEQUENCE, func(b builder) {
			addTime(b, now.Add(-Backdate))
			addTime(b, now.Add(min(profile.Lifetime, a.Certificate.NotAfter.Sub(now))))
		})
		addSubject(b, profile)
		addPublicKey(b, public)
		b.AddASN1(der.Tag(3).Constructed().ContextSpecific(), func(b builder) {
			b.AddASN1(der.SEQUENCE, func(b builder) { a.addExtensions(b, profile) })
		})
	})
	content, err := b.Bytes()
	var signature []byte
	if err == nil {
		digest := sha256.Sum256(content)
		signature, err = ecdsa.SignASN1(rand.Reader, a.key.PrivateKey, digest[:])
	}
	if err != nil {
		return "", fmt.Errorf("signing a certificate for %q: %w", profile.Name, err)
	}
	b = cryptobyte.NewBuilder(make([]byte, 0, len(content)+128))
	b.AddASN1(der.SEQUENCE, func(b builder) {
		b.AddBytes(content)
		addAlgorithm(b)
		b.AddASN1BitString(signature)
	})
	return encode("CERTIFICATE", must(b.Bytes())), nil
}

func addBytes(b builder, tag der.Tag, content []byte) {
	b.AddASN1(tag, func(b builder) { b.AddBytes(content) })
}

func addAlgorithm(b builder) {
	b.AddASN1(der.SEQUENCE, func(b builder) { b.AddASN1ObjectIdentifier(oidECDSAWithSHA256) })
}

func addTime(b builder, t time.Time) {
	if t = t.UTC(); 1950 <= t.Year() && t.Year() < 2050 {
		b.AddASN1UTCTime(t)
	} else {
		b.AddASN1GeneralizedTime(t)
	}
}

func addSubject(b builder, profile Profile) {
	if profile.Name == "" && (profile.Client || len(profile.Serves) == 0) {
		b.SetError(errors.New("only a server's certificate may lack a name"))
	} else if !utf8.ValidString(profile.Name + " " + strings.Join(profile.Groups, " ")) {
		b.SetError(fmt.Errorf("its name or one of the groups %q is not UTF-8", profile.Groups))
	}
	b.AddASN1(der.SEQUENCE, func(b builder) {
		if addAttributes(b, oidOrganization, profile.Groups); profile.Name != "" {
			addAttributes(b, oidCommonName, []string{profile.Name})
		}
	})
}

// addAttributes adds a set, which DER orders by its members' encodings.
func addAttributes(b builder, kind asn1.ObjectIdentifier, values []string) {
	var members [][]byte
	for _, value := range values {
		tag := der.PrintableString
		if strings.Trim(value, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789 '()+,-./:=?") != "" {
			tag = der.UTF8String
		}
		member := cryptobyte.NewBuilder(make([]byte, 0, len(value)+16))
		member.AddASN1(der.SEQUENCE, func(b builder) {
			b.AddASN1ObjectIdentifier(kind)
			addBytes(b, tag, []byte(value))
		})
		members = append(members, must(member.Bytes()))
	}
	if slices.SortFunc(members, bytes.Compare); len(members) > 0 {
		addBytes(b, der.SET, slices.Concat(members...))
	}
}

func addPublicKey(b builder, public crypto.PublicKey) {
	if key, ok := public.(*ecdsa.PublicKey); ok && key.Curve == elliptic.P256() {
		if point, err := key.Bytes(); err == nil {
			b.AddASN1(der.SEQUENCE, func(b builder) {
				b.AddASN1(der.SEQUENCE, func(b builder) {
					b.AddASN1ObjectIdentifier(oidECPublicKey)
					b.AddASN1ObjectIdentifier(oidP256)
				})
				b.AddASN1BitString(point)
			})
			return
		}
	}
	// ParsePublicKey also returns X25519 keys, which can sign nothing.
	if _, forExchange := public.(*ecdh.PublicKey); forExchange {
		b.SetError(fmt.Errorf("a key of the type %T cannot sign", public))
	} else if encoded, err := x509.MarshalPKIXPublicKey(public); err != nil {
		b.SetError(err)
	} else {
		b.AddBytes(encoded)
	}
}

func (a *Authority) addExtensions(b builder, profile Profile) {
	add := func(kind asn1.ObjectIdentifier, critical bool, tag der.Tag, content func(builder)) {
		b.AddASN1(der.SEQUENCE, func(b builder) {
			if b.AddASN1ObjectIdentifier(kind); critical {
				b.AddASN1Boolean(true)
			}
			b.AddASN1(der.OCTET_STRING, func(b builder) { b.AddASN1(tag, content) })
		})
	}
	const unusedBits, digitalSignature = 7, 0x80
	add(oidKeyUsage, true, der.BIT_STRING, func(b builder) { b.AddBytes([]byte{unusedBits, digitalSignature}) })
	serves := len(profile.Serves) > 0
	if profile.Client || serves {
		add(oidExtKeyUsage, false, der.SEQUENCE, func(b builder) {
			if profile.Client {
				b.AddASN1ObjectIdentifier(oidClientAuth)
			}
			if serves {
				b.AddASN1ObjectIdentifier(oidServerAuth)
			}
		})
	}
	// Empty constraints say that the holder is no CA.
	add(oidBasicConstraints, true, der.SEQUENCE, func(builder) {})
	if id := a.Certificate.SubjectKeyId; len(id) > 0 {
		add(oidAuthorityKeyID, false, der.SEQUENCE, func(b builder) { addBytes(b, der.Tag(0).ContextSpecific(), id) })
	}
	if serves {
		// RFC 5280 makes the names critical if the subject is empty.
		add(oidSubjectAltName, profile.Name == "" && len(profile.Groups) == 0, der.SEQUENCE, func(b builder) { addNames(b, profile.Serves) })
	}
}

// addNames puts the DNS names before the addresses.
func addNames(b builder, names []string) {
	const dnsName, ipAddress = 2, 7
	var addresses []net.IP
	for _, name := range names {
		switch ip := net.ParseIP(name); {
		case ip.To4() != nil:
			addresses = append(addresses, ip.To4())
		case ip != nil:
			addresses = append(addresses, ip)
		case strings.ContainsFunc(name, func(r rune) bool { return r > unicode.MaxASCII }):
			b.SetError(fmt.Errorf("the DNS name %q is not ASCII", name))
		default:
			addBytes(b, der.Tag(dnsName).ContextSpecific(), []byte(name))
		}
	}
	for _, ip := range addresses {
		addBytes(b, der.Tag(ipAddress).ContextSpecific(), ip)
	}
}
