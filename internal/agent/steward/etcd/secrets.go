package etcd

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"k8s.io/apiserver/pkg/storage/value"
	"k8s.io/apiserver/pkg/storage/value/encrypt/secretbox"

	"github.com/muster/muster/internal/kubeconf"
)

const (
	secretsPrefix = "/registry/secrets/"
	// secretsPerPage may each have 1.5 MiB, which maxPageBytes allows for.
	secretsPerPage = 32
	maxPageBytes   = 128 << 20
)

// RewriteSecrets encrypts every Secret that has one of the plan's other keys with its present one. It returns nil only after
// a whole pass has found none left. It works on etcd, where the key of each can be seen, and no webhook can refuse the write.
func RewriteSecrets(ctx context.Context, config Config) error {
	s, err := connect(config)
	if err != nil {
		return err
	}
	defer s.close()
	var keys []value.Transformer
	for _, key := range config.Node.ControlPlane.EncryptionKeys() {
		if len(key) != 32 {
			return errors.New("the plan has a key for Secrets that is not of 32 bytes")
		}
		keys = append(keys, secretbox.NewSecretboxTransformer([32]byte(key)))
	}
	leader := s.survey(ctx).leader()
	if leader == nil {
		return errors.New("etcd has no leader")
	}
	for found := true; found && err == nil; {
		found, err = rewritePass(ctx, pb.NewKVClient(s.conns[leader.Host]), keys)
	}
	return err
}

// rewritePass reads each page at the latest revision: whatever an API server writes meanwhile has the present key.
func rewritePass(ctx context.Context, kv pb.KVClient, keys []value.Transformer) (found bool, err error) {
	request := &pb.RangeRequest{Key: []byte(secretsPrefix), RangeEnd: []byte(clientv3.GetPrefixRangeEnd(secretsPrefix)), Limit: secretsPerPage}
	for {
		call, cancel := context.WithTimeout(ctx, 6*changeTimeout)
		page, err := kv.Range(call, request, grpc.MaxCallRecvMsgSize(maxPageBytes))
		for _, secret := range page.GetKvs() {
			if rewritten := reencrypt(ctx, secret.Value, keys); rewritten != nil && err == nil {
				found, err = true, replace(call, kv, secret, rewritten)
			}
		}
		if cancel(); err != nil || !page.More {
			return found, err
		}
		request.Key = append(page.Kvs[len(page.Kvs)-1].Key, 0)
	}
}

// reencrypt returns nil for a Secret that has the first key. So it does for one that has none of them, which no API server can read.
func reencrypt(ctx context.Context, stored []byte, keys []value.Transformer) []byte {
	box, encrypted := bytes.CutPrefix(stored, []byte(kubeconf.SecretPrefix))
	for i, key := range keys {
		plain, _, err := key.TransformFromStorage(ctx, box, nil)
		if !encrypted || err == nil && i == 0 {
			break
		}
		if err == nil {
			// This fails only if there is no randomness, which ends the process first.
			box, _ = keys[0].TransformToStorage(ctx, plain, nil)
			return append([]byte(kubeconf.SecretPrefix), box...)
		}
	}
	return nil
}

// replace leaves a Secret alone that has changed since it was read.
func replace(ctx context.Context, kv pb.KVClient, old *mvccpb.KeyValue, rewritten []byte) error {
	_, err := kv.Txn(ctx, &pb.TxnRequest{
		Compare: []*pb.Compare{{Key: old.Key, Target: pb.Compare_MOD, TargetUnion: &pb.Compare_ModRevision{ModRevision: old.ModRevision}}},
		Success: []*pb.RequestOp{{Request: &pb.RequestOp_RequestPut{RequestPut: &pb.PutRequest{Key: old.Key, Value: rewritten, Lease: old.Lease}}}},
	})
	if err != nil {
		return fmt.Errorf("writing %s: %w", old.Key, err)
	}
	return nil
}
