// Package auditlog records who asked a manager for what, and with what outcome: a line of JSON for each request.
// It is never given a header, a query or a body.
package auditlog

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"gopkg.in/natefinch/lumberjack.v2"

	"github.com/muster/muster/internal/protocol"
)

// The defaults of Options.
const (
	DefaultMegabytes = 100
	DefaultKeep      = 10
)

const (
	format       = 1
	maxTextBytes = 512
)

// Options say where the log is and how it is rotated.
type Options struct {
	Dir string
	// Megabytes is the size at which a file is rotated, and Keep is how many rotated files stay.
	Megabytes, Keep int
}

// Entry is one request.
type Entry struct {
	Format int       `json:"format"`
	Time   time.Time `json:"time"`
	// User is empty for a stranger.
	User string `json:"user,omitempty"`
	Role string `json:"role,omitempty"`
	From string `json:"from"`
	Verb string `json:"verb"`
	Path string `json:"path"`
	// Subject names what was created, where the path does not.
	Subject string `json:"subject,omitempty"`
	DryRun  bool   `json:"dryRun,omitempty"`
	Code    int    `json:"code"`
}

// Log is safe for concurrent use.
type Log struct {
	// What strangers try has files of its own, so that no flood of it can rotate the rest away.
	callers, strangers *lumberjack.Logger
	log                *slog.Logger
	complaints         rate.Sometimes
	lost               atomic.Uint64

	// mu keeps a late request from opening the files again after Close.
	mu     sync.RWMutex
	closed bool
}

// Open fails unless the log can be written.
func Open(options Options, log *slog.Logger) (*Log, error) {
	if options.Megabytes < 0 || options.Keep < 0 {
		return nil, errors.New("--audit-file-size and --audit-files cannot be negative")
	}
	megabytes := cmp.Or(options.Megabytes, DefaultMegabytes)
	l := &Log{
		callers:   &lumberjack.Logger{Filename: filepath.Join(options.Dir, "audit.log"), MaxSize: megabytes, MaxBackups: cmp.Or(options.Keep, DefaultKeep)},
		strangers: &lumberjack.Logger{Filename: filepath.Join(options.Dir, "strangers.log"), MaxSize: megabytes, MaxBackups: 1},
		log:       log, complaints: rate.Sometimes{Interval: time.Minute},
	}
	err := os.MkdirAll(options.Dir, 0o700)
	if err == nil {
		_, err = l.callers.Write(nil)
	}
	if err != nil {
		return nil, fmt.Errorf("the audit log: %w; choose a directory that this user may write with --audit-dir", err)
	}
	return l, nil
}

// Write records an entry. A failure is counted and logged, and stops no request.
func (l *Log) Write(entry Entry) {
	entry.Format, entry.Time = format, entry.Time.UTC()
	for _, text := range []*string{&entry.User, &entry.Verb, &entry.Path, &entry.Subject} {
		*text = clean(*text)
	}
	file := l.callers
	// Anyone may post an installer's report, and gets an answer.
	if joined := entry.Verb == "post" && entry.Code < 300 && entry.Path != protocol.InstallerPath; entry.User == "" && !joined {
		file = l.strangers
	}
	l.mu.RLock()
	defer l.mu.RUnlock()
	if l.closed {
		return
	}
	if err := json.NewEncoder(file).Encode(entry); err != nil {
		l.lost.Add(1)
		l.complaints.Do(func() {
			l.log.Error("the audit log cannot be written, and requests go unrecorded; check its disk", "error", err)
		})
	}
}

// tokenSecret finds a token that was pasted where a name belongs.
var tokenSecret = regexp.MustCompile(`(muster1[a-z]*\.[a-z0-9]{8}\.)[a-z0-9.]+`)

func clean(text string) string {
	return tokenSecret.ReplaceAllString(text[:min(len(text), maxTextBytes)], "${1}REDACTED")
}

// Lost returns how many entries could not be written.
func (l *Log) Lost() uint64 { return l.lost.Load() }

// Close closes the files. Later entries are dropped.
func (l *Log) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	_, _ = l.callers.Close(), l.strangers.Close()
}
