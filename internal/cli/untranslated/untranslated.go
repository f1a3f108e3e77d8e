// Package untranslated keeps kubectl's packages from loading their translations as they initialise, which would be
// a third of every start of the binary. Packages initialise in the order of their paths, so this one comes first.
package untranslated

import "k8s.io/kubectl/pkg/util/i18n"

func init() {
	_ = i18n.SetLoadTranslationsFunc(func() error { return nil })
}
