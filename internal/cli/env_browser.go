package cli

import (
	"os"
	"os/exec"
	"runtime"
)

// openBrowser does nothing where there is no desktop: xdg-open would start a text browser in the terminal.
func openBrowser(url string) {
	opener := os.Getenv("BROWSER")
	switch {
	case opener != "":
	case runtime.GOOS == "darwin":
		opener = "open"
	case os.Getenv("DISPLAY") != "" || os.Getenv("WAYLAND_DISPLAY") != "":
		opener = "xdg-open"
	default:
		return
	}
	_ = exec.Command(opener, url).Run() // The address has been printed.
}
