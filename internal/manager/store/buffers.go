package store

import (
	"bytes"
	"compress/flate"
	"io"
	"sync"
)

var (
	buffers   = sync.Pool{New: func() any { return new(bytes.Buffer) }}
	inflaters = sync.Pool{New: func() any { return flate.NewReader(nil) }}
	deflaters = sync.Pool{New: func() any {
		writer, _ := flate.NewWriter(nil, flate.BestSpeed) // The level is valid.
		return writer
	}}
)

func borrowBuffer() *bytes.Buffer { return buffers.Get().(*bytes.Buffer) }

func returnBuffer(buffer *bytes.Buffer) {
	buffer.Reset()
	buffers.Put(buffer)
}

func deflate(to *bytes.Buffer, plain []byte) {
	writer := deflaters.Get().(*flate.Writer)
	defer deflaters.Put(writer)
	// Writing to a bytes.Buffer cannot fail.
	writer.Reset(to)
	_, _ = writer.Write(plain)
	_ = writer.Close()
}

func inflate(to *bytes.Buffer, deflated []byte) error {
	reader := inflaters.Get().(io.ReadCloser)
	defer inflaters.Put(reader)
	err := reader.(flate.Resetter).Reset(bytes.NewReader(deflated), nil)
	if err == nil {
		_, err = to.ReadFrom(reader)
	}
	return err
}
