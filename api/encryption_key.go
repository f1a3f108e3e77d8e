package api

// EncryptionKeyRequest starts to replace the site's encryption key. While a replacement is under way it starts no other.
// +kubebuilder:object:generate=false
type EncryptionKeyRequest struct {
	// Without are stopped managers that are not to be waited for. Each needs a copy of the key file before it starts again.
	Without []string `json:"without,omitempty"`
}

// EncryptionKeyStatus names keys by their IDs, which give nothing of them away.
// +kubebuilder:object:generate=false
type EncryptionKeyStatus struct {
	// Key is the one that seals.
	Key string `json:"key"`
	// Next takes its place once every manager has it.
	Next string `json:"next,omitempty"`
	// Retired are the earlier keys, which only open what was sealed with them.
	Retired []string `json:"retired,omitempty"`
	// Replacing is true while a replacement is under way, and Waiting then says what for.
	Replacing bool     `json:"replacing,omitempty"`
	Waiting   []string `json:"waiting,omitempty"`
	// Left is what still had an earlier key when the last replacement ended.
	Left string `json:"left,omitempty"`
	// File is the key file of the manager that answers.
	File string `json:"file"`
}
