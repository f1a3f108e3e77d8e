package lab

import (
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/durable"
)

// user returns whom the lab is for: the caller of sudo, or else this process's user.
func user() (uid, gid int) {
	uid, noUser := strconv.Atoi(os.Getenv("SUDO_UID"))
	gid, noGroup := strconv.Atoi(os.Getenv("SUDO_GID"))
	if os.Geteuid() != 0 || noUser != nil || noGroup != nil {
		return os.Geteuid(), os.Getegid()
	}
	return uid, gid
}

func giveToUser(path string) error {
	uid, gid := user()
	return os.Lchown(path, uid, gid)
}

func writeForUser(path string, content []byte) error {
	if err := durable.Write(path, content, 0o600); err != nil {
		return err
	}
	return giveToUser(path)
}

// checkOwner refuses another user's directory, whose content would decide what root runs and kills.
func checkOwner(dir string) error {
	var stat unix.Stat_t
	if err := unix.Stat(dir, &stat); err != nil {
		return fmt.Errorf("reading %s: %w", dir, err)
	}
	if uid, _ := user(); stat.Uid != 0 && int(stat.Uid) != uid {
		return fmt.Errorf("%s belongs to user %d. Run this as that user, through sudo if need be, or give another --dir", dir, stat.Uid)
	}
	return nil
}
