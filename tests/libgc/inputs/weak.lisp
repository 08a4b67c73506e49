;; Threads, bignums, weak pointers and finalizers.
(defun churn (seed)
  (loop for round below 300
        sum (length (format nil "~d" (reduce #'* (loop for n from seed to (+ seed 300) collect n))))))

(print (mapcar #'mp:process-join
               (loop for seed from 1 to 4 collect (mp:process-run-function nil #'churn seed))))

(defvar *finalized* 0)
(defun count-dead (object) (incf *finalized* (length object)))
(defvar *kept* nil)
(defvar *weak*
  (loop for n below 10000
        collect (let ((object (vector n)))
                  (if (evenp n)
                      (push object *kept*)
                      (ext:set-finalizer object #'count-dead))
                  (ext:make-weak-pointer object))))
(dotimes (round 4) (ext:gc t))
(print (list (<= 5000 (count-if #'ext:weak-pointer-value *weak*) 5500) (> *finalized* 4500)))
