package export

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/pki"
)

// File is one entry of an archive.
type File struct {
	Name    string
	Content []byte
}

// KeyFiles lays a cluster's keys out as kubeadm has them in /etc/kubernetes. It has no place for the encryption key.
func KeyFiles(keys api.ClusterKeys) ([]File, error) {
	accounts, err := pki.ParseKey(keys.ServiceAccountKey)
	if err != nil {
		return nil, fmt.Errorf("the service-account key: %w", err)
	}
	pair := func(name string, pair api.KeyPair) []File {
		return []File{{"pki/" + name + ".crt", []byte(pair.Certificate)}, {"pki/" + name + ".key", []byte(pair.Key)}}
	}
	files := append(pair("ca", keys.Cluster), pair("front-proxy-ca", keys.FrontProxy)...)
	return append(append(files, pair("etcd/ca", keys.Etcd)...),
		File{"pki/sa.key", []byte(keys.ServiceAccountKey)},
		File{"pki/sa.pub", []byte(accounts.PublicPEM())},
		File{"pki/encryption.yaml", kubeconf.Encryption(append([][]byte{keys.EncryptionKey}, keys.OtherEncryptionKeys...)...)},
	), nil
}

// LargeFile is an entry of an archive that need not fit in memory.
type LargeFile struct {
	Name  string
	Size  int64
	Write func(io.Writer) error
}

// WriteFiles writes a gzipped tar whose files only their owner may read.
func WriteFiles(out io.Writer, files []File, now time.Time, large ...LargeFile) error {
	zipped := gzip.NewWriter(out)
	archive := tar.NewWriter(zipped)
	var entries []LargeFile
	for _, file := range files {
		entries = append(entries, LargeFile{Name: file.Name, Size: int64(len(file.Content)), Write: func(w io.Writer) error {
			_, err := w.Write(file.Content)
			return err
		}})
	}
	for _, entry := range append(entries, large...) {
		if err := archive.WriteHeader(&tar.Header{Name: entry.Name, Mode: 0o600, Size: entry.Size, ModTime: now}); err != nil {
			return err
		}
		if err := entry.Write(archive); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), zipped.Close())
}
