package offsite

const PartSize, Suffix = partSize, suffix

var (
	BackupName, FileName   = backupName, fileName
	Send, Receive, Objects = (*Destination).send, (*Destination).receive, (*Destination).objects
)
