package resident

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// RaisePriority keeps a busy host from passing for a dead one. Priority belongs to threads, and new ones inherit it.
// Where it is not permitted, the program runs as it is.
func RaisePriority() {
	threads, _ := os.ReadDir("/proc/self/task")
	for _, thread := range threads {
		if id, err := strconv.Atoi(thread.Name()); err == nil {
			_ = unix.Setpriority(unix.PRIO_PROCESS, id, -10)
		}
	}
}
