//go:build race

package testenv

// Slowdown is how many times longer a test should be willing to wait in this build.
const Slowdown = 4
