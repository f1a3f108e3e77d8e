package store

// Object returns the record after the change, or before it for a deletion.
func (c Change) Object() Object {
	if c.After != nil {
		return c.After
	}
	return c.Before
}
