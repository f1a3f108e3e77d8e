package plan

func (c *Cluster) escrow() []byte { return nil }
