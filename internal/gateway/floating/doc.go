// Package floating takes part in the election of a floating address, and has the address on the host's link while it wins.
package floating
