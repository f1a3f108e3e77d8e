package durable

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// Rewrite is Write for a file that is the user's. It keeps the file's mode, its owner and the links to it; mode is for a new one.
// Where only writing in place can keep those, or the directory takes no new file, it does that.
func Rewrite(path string, content []byte, mode fs.FileMode) error {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return Write(path, content, mode)
	}
	// This refuses a file that may not be written, and makes the target of a link that has none.
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, mode)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		_, err := file.Write(content)
		return err
	}
	stat := info.Sys().(*syscall.Stat_t)
	if target, err := filepath.EvalSymlinks(path); err == nil && stat.Nlink == 1 {
		err = WriteFrom(target, info.Mode().Perm(), func(partial io.Writer) error {
			_, err := partial.Write(content)
			return errors.Join(err, partial.(*os.File).Chown(int(stat.Uid), int(stat.Gid)))
		})
		// The last three are for a file that is mounted into a container, and an owner whom that does not know.
		if !errors.Is(err, fs.ErrPermission) && !errors.Is(err, syscall.EBUSY) && !errors.Is(err, syscall.EROFS) && !errors.Is(err, syscall.EINVAL) {
			return err
		}
	}
	if _, err := file.Write(content); err != nil {
		return err
	}
	return errors.Join(file.Truncate(int64(len(content))), file.Sync())
}
