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
		File{"pki/encryption.yaml", kubeconf.Encryption(keys.EncryptionKey)},
	), nil
}

// WriteFiles writes a gzipped tar whose files only their owner may read.
func WriteFiles(out io.Writer, files []File, now time.Time) error {
	zipped := gzip.NewWriter(out)
	archive := tar.NewWriter(zipped)
	for _, file := range files {
		if err := archive.WriteHeader(&tar.Header{Name: file.Name, Mode: 0o600, Size: int64(len(file.Content)), ModTime: now}); err != nil {
			return err
		}
		if _, err := archive.Write(file.Content); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), zipped.Close())
}
