package auth

// Options say who else may log in, and what is recorded.
type Options struct{}
