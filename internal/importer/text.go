package importer

import (
	"bytes"
	"errors"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	utf16 "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

var lineEnds = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n", "\ufeff", "")

// decodeText returns UTF-8 with Unix line ends and no byte order marks.
func decodeText(content []byte) (string, error) {
	if bytes.HasPrefix(content, []byte("\xd0\xcf\x11\xe0")) {
		return "", errors.New("this is an .xls workbook, or one with a password; save it as .xlsx without one, or save the sheet as CSV")
	}
	decoded, err := encodingOf(content).NewDecoder().Bytes(content)
	if err != nil || bytes.IndexByte(decoded, 0) >= 0 {
		return "", errors.New("this is not text; give CSV, .xlsx, YAML or JSON")
	}
	return strings.TrimRight(lineEnds.Replace(string(decoded)), "\x1a"), nil
}

// encodingOf is not a library call because none reads all four encodings. x/text's BOMOverride takes the mark of UTF-32LE
// for UTF-16's, and needs to be told what an unmarked file is. x/net's DetermineEncoding has the same fault, and reads
// UTF-8 as Windows-1252 if the first 1,024 bytes are ASCII.
func encodingOf(content []byte) encoding.Encoding {
	starts := func(mark string) bool { return bytes.HasPrefix(content, []byte(mark)) }
	switch {
	case starts("\xff\xfe\x00\x00"), starts("\x00\x00\xfe\xff"):
		return utf32.UTF32(utf32.LittleEndian, utf32.UseBOM)
	case starts("\xfe\xff"), starts("\x00"):
		return utf16.UTF16(utf16.BigEndian, utf16.UseBOM)
	case starts("\xff\xfe"), len(content) > 1 && content[1] == 0:
		return utf16.UTF16(utf16.LittleEndian, utf16.UseBOM)
	case utf8.Valid(content):
		return encoding.Nop
	}
	return charmap.Windows1252
}

// trim also drops the invisible characters that come along when text is pasted.
func trim(text string) string {
	return strings.TrimFunc(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) })
}
