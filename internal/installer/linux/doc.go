// Package linux runs the installer as the init of an initramfs, on the machine's own disks and cards.
package linux
