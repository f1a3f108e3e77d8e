package store

import "bytes"

// valueOverhead is about what a field or an item takes in memory beyond its text.
const valueOverhead = 48

// SizeOfJSON returns the size of a record that has this JSON. Its length alone would understate one of many small values tenfold.
func SizeOfJSON(plain []byte) int { return len(plain) + valueOverhead*countCommas(plain) }

// countCommas passes over strings, which are most of a large record.
func countCommas(plain []byte) (commas int) {
	for i := 0; i < len(plain); i++ {
		switch plain[i] {
		case ',':
			commas++
		case '"':
			for escaped := true; escaped; {
				length := bytes.IndexByte(plain[i+1:], '"')
				if length < 0 {
					return commas
				}
				i, escaped = i+1+length, false
				for j := i - 1; plain[j] == '\\'; j-- {
					escaped = !escaped
				}
			}
		}
	}
	return commas
}

// SizeOf returns about how many bytes a record takes in memory. It costs as much as encoding it.
func SizeOf(object Object) int {
	// What cannot be encoded cannot be stored either.
	plain, _ := encodeShared(object)
	return SizeOfJSON(plain)
}

func (s *state) Size(kind *Kind, key string) int {
	if found := s.find(kind, key); found != nil {
		return found.size
	}
	return 0
}

// Charge says whom a record counts for.
type Charge struct {
	// Account gets the record's size. It is empty for a record that counts for nobody.
	Account string
	// Includes, if set, is an account that counts towards Account for as long as the record exists. No other record may include it.
	Includes string
	// Objects and FileBytes are added to the account's.
	Objects, FileBytes int64
}

// Usage is the sum of an account's charges.
type Usage struct {
	Objects, Bytes, FileBytes int64
}

func (u Usage) times(sign int64) Usage {
	return Usage{Objects: sign * u.Objects, Bytes: sign * u.Bytes, FileBytes: sign * u.FileBytes}
}

type account struct {
	name, parent string
	Usage
}

func accountLess(a, b account) bool { return a.name < b.name }

// Usage costs the same in a site of any size, since the accounts are kept up with each change.
func (s *state) Usage(name string) Usage { return s.account(name).Usage }

func (s *state) account(name string) account {
	found, _ := s.accounts.Get(account{name: name})
	found.name = name
	return found
}

func (s *state) putAccount(changed account) {
	if s.accounts.own(s.writer); changed == (account{name: changed.name}) {
		s.accounts.Delete(changed)
	} else {
		s.accounts.ReplaceOrInsert(changed)
	}
}

func (s *state) addUsage(name string, more Usage) {
	for name != "" {
		to := s.account(name)
		to.Objects, to.Bytes, to.FileBytes = to.Objects+more.Objects, to.Bytes+more.Bytes, to.FileBytes+more.FileBytes
		s.putAccount(to)
		name = to.parent
	}
}

// count enters a record with the sign 1, and takes it out again with -1.
func (s *state) count(record *item, charge Charge, sign int64) {
	s.bytes += sign * int64(record.size)
	s.packed += sign * int64(len(record.key)+record.packed)
	s.addUsage(charge.Account, Usage{Objects: charge.Objects, Bytes: int64(record.size), FileBytes: charge.FileBytes}.times(sign))
	if charge.Includes == "" {
		return
	}
	included := s.account(charge.Includes)
	if included.parent = ""; sign > 0 {
		included.parent = charge.Account
	}
	s.putAccount(included)
	s.addUsage(charge.Account, included.times(sign))
}
