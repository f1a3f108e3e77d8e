package steward

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/agent/volumes"
	"github.com/muster/muster/internal/protocol"
)

// annotationMarks lists the labels (KEY) and taints (KEY:EFFECT) that the spec put on a Node, so that exactly those leave
// with the spec. A kubelet may edit its Node's annotations but not its taints, so the list ends in a seal.
const annotationMarks = "muster.dev/marks"

// keptTaint steers new pods, and so new volumes, away from a host that is waiting to leave. Those that need its data still run there.
var keptTaint = api.Taint{Key: "muster.dev/leaving", Effect: corev1.TaintEffectPreferNoSchedule}

// mark makes a Node's labels and taints those of the spec, and leaves alone what others have set.
func (s *steward) mark(node *corev1.Node, peer protocol.Peer) {
	inside := s.node.Steward.Inside
	group, host := inside.Groups[peer.Group], inside.Hosts[peer.Name]
	if host.Kept {
		group.Taints = append(slices.Clip(group.Taints), keptTaint)
	}
	labels := map[string]string{}
	maps.Copy(labels, host.Labels)
	maps.Copy(labels, group.Labels)
	marks := slices.Sorted(maps.Keys(labels))
	for _, taint := range group.Taints {
		marks = append(marks, taintMark(taint.Key, taint.Effect))
	}

	for _, old := range s.unseal(node.Annotations[annotationMarks]) {
		switch {
		case slices.Contains(marks, old):
		case host.Kept:
			// Its group may have left the spec, and its pods may select on that group's labels.
			marks = append(marks, old)
		default:
			delete(node.Labels, old)
			node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return taintMark(t.Key, t.Effect) == old })
		}
	}
	if host.Claim != "" {
		labels[volumes.LabelClaim] = host.Claim
	}
	for key, value := range labels {
		metav1.SetMetaDataLabel(&node.ObjectMeta, key, value)
	}
	for _, wanted := range group.Taints {
		taint := corev1.Taint{Key: wanted.Key, Value: wanted.Value, Effect: wanted.Effect}
		if i := slices.IndexFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) }); i >= 0 {
			node.Spec.Taints[i].Value = taint.Value
		} else {
			node.Spec.Taints = append(node.Spec.Taints, taint)
		}
	}
	if delete(node.Annotations, annotationMarks); len(marks) > 0 {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, annotationMarks, seal(s.node.ControlPlane.EncryptionKey, strings.Join(marks, ",")))
	}
}

func taintMark(key string, effect corev1.TaintEffect) string { return key + ":" + string(effect) }

func seal(key []byte, list string) string {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(annotationMarks + " " + list))
	return list + " " + hex.EncodeToString(mac.Sum(nil)[:16])
}

// unseal also takes the keys that a rotation is replacing, and those of a snapshot.
func (s *steward) unseal(sealed string) []string {
	list, _, found := strings.Cut(sealed, " ")
	if found && slices.ContainsFunc(s.node.ControlPlane.EncryptionKeys(), func(key []byte) bool { return hmac.Equal([]byte(sealed), []byte(seal(key, list))) }) {
		return strings.Split(list, ",")
	}
	return nil
}
