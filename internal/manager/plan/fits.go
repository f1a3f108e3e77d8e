package plan

// Fits reports whether the Load is within its limit. What it was before then need not be measured.
func (l Load) Fits() bool { return l.bytes <= l.most }
