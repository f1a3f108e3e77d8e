// Package screen stands between commands and their output, so that no text acts on the terminal that shows it.
package screen

import (
	"io"
	"os"
	"sync"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/muster/muster/internal/text"
)

// Writer spells out the control characters in all that is written to it, but for newlines and tabs.
type Writer struct {
	out io.Writer

	mu    sync.Mutex
	exact bool
	// partial is the start of a character whose rest has yet to be written.
	partial string
}

// New returns a Writer. Flush it after the last write.
func New(out io.Writer) *Writer { return &Writer{out: out} }

// Terminal returns the terminal that out leads to, or nil. What is written to the result is not escaped.
func Terminal(out io.Writer) *os.File {
	if w, ok := out.(*Writer); ok {
		out = w.out
	}
	if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		return file
	}
	return nil
}

// CarryData says that the output is for a program. From then on it stays exact, unless it goes to a terminal.
func (w *Writer) CarryData() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.exact = Terminal(w.out) == nil
}

func (w *Writer) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.exact {
		return w.out.Write(p)
	}
	all := w.partial + string(p)
	whole := len(all)
	for start := max(len(all)-utf8.UTFMax+1, 0); start < whole; start++ {
		if !utf8.FullRuneInString(all[start:]) {
			whole = start
		}
	}
	w.partial = all[whole:]
	if _, err := io.WriteString(w.out, text.Escape(all[:whole])); err != nil {
		return 0, err
	}
	return len(p), nil
}

// Flush writes out a last character that was never finished.
func (w *Writer) Flush() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.partial != "" {
		_, _ = io.WriteString(w.out, text.Escape(w.partial)) // The command has ended, and has nowhere to say more.
		w.partial = ""
	}
}
