BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0003');
CREATE TABLE diagnoses (
	digest TEXT NOT NULL, 
	test_id BIGINT NOT NULL, 
	"commit" TEXT NOT NULL, 
	at DOUBLE NOT NULL, 
	document TEXT NOT NULL, 
	replay TEXT NOT NULL, 
	PRIMARY KEY (digest)
);
INSERT INTO "diagnoses" VALUES('ba1abb703b9f8cdd3e125b00f520054d386ba96135c299d1dcda0089f188dc79',-7834043946196832231,'134bc3f9e9eb28da0accd64ba7c8062e4d241c89',1.79856384244047737123e+09,'{"format":1,"test":"test_cart.py::test_empty","cause":"polluted","symptom":"failure","confirmed":true,"failure":{"ending":"failed","phase":"call","exception":"AssertionError","message":"assert not [''pen'']","raised_at":"test_cart.py:9"},"culprits":["test_cart.py::test_add"],"other_culprits":[],"proof":"alone: passes 6 of 6. After the culprit: fails 5 of 5.","lead":null,"state":[{"name":"cart.items","before":"[]","after":"[''pen'']","written_at":"test_cart.py:6","code":"cart.items.append(\"pen\")","call_path":["test_cart.py:6"],"written_inside":null,"culprit":"test_cart.py::test_add","library_at_fault":null}],"suspects":[],"factors":[],"rates":[],"contributors":[],"evidence":[{"experiment":"alone","runs":6,"endings":{"passed":6}},{"experiment":"alone, traced","runs":1,"endings":{"passed":1}},{"experiment":"the default order","runs":1,"endings":{"failed":1}},{"experiment":"after the culprits","runs":4,"endings":{"failed":4}},{"experiment":"after the culprits, in a fresh process","runs":1,"endings":{"failed":1}},{"experiment":"alone, in a fresh process","runs":1,"endings":{"passed":1}},{"experiment":"state: only looking","runs":1,"endings":{"failed":1}},{"experiment":"state: putting it back","runs":5,"endings":{"passed":5}},{"experiment":"state: putting it back, in a fresh process","runs":1,"endings":{"passed":1}}],"processes":[],"endings":[],"profile":null,"replay":"/shop/.venv/bin/python -m pytest test_cart.py::test_add test_cart.py::test_empty","fix":null,"differences":[],"notes":[],"stopped":null,"trials":21,"saved_trials":0,"seconds":19.48}','{"format":1,"order":["test_cart.py::test_add","test_cart.py::test_empty"],"conditions":{},"pytest_args":[],"randomly_seed":null,"places":{},"memory_limit":null,"seconds":0.0630773560005764}');
CREATE TABLE failures (
	id INTEGER NOT NULL, 
	file_id INTEGER NOT NULL, 
	test_id BIGINT NOT NULL, 
	exception TEXT NOT NULL, 
	message TEXT NOT NULL, 
	site TEXT NOT NULL, 
	phase TEXT NOT NULL, 
	digest TEXT NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(file_id) REFERENCES files (id)
);
INSERT INTO "failures" VALUES(1,1,-7834043946196832231,'AssertionError','assert not [''pen'']','assert not cart.items','call','');
INSERT INTO "failures" VALUES(2,1,-699998687207026222,'AssertionError','assert (False or None)','assert os.path.exists("tried") or os.mkdir("tried")','call','');
INSERT INTO "failures" VALUES(3,2,-7834043946196832231,'TimeoutError','no reply','','call','');
CREATE TABLE files (
	id INTEGER NOT NULL, 
	run_id INTEGER NOT NULL, 
	digest TEXT NOT NULL, 
	summary TEXT NOT NULL, 
	PRIMARY KEY (id), 
	CONSTRAINT one_file UNIQUE (run_id, digest), 
	FOREIGN KEY(run_id) REFERENCES runs (id)
);
INSERT INTO "files" VALUES(1,1,'33ba7ee9190d646db1037649df00ff2b051e597ea0249f6e65a3f378914cb750','{"path":"../record.json","format":"run","counts":{"passed":2,"failed":1,"error":0,"skipped":1},"seconds":6.259609947001081,"platform":"linux"}');
INSERT INTO "files" VALUES(2,2,'803a2a69b3f26bf2d971da81df4a874c82091a00f71420f1b29c6cb52f37ac0d','{"path":"junit.xml","format":"junit","counts":{"passed":2,"failed":1,"error":0,"skipped":0},"seconds":111.5}');
CREATE TABLE ledger (
	kind TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	subject TEXT NOT NULL, 
	is_open BOOLEAN NOT NULL, 
	at DOUBLE NOT NULL, 
	document TEXT NOT NULL, 
	PRIMARY KEY (kind, "key")
);
INSERT INTO "ledger" VALUES('ticket','501','7',0,100.0,'{"id":501,"pull":7,"user":"ada","command":{"verb":"merge","reason":"urgent"},"at":100.0,"head":"abc","approvers":["bob"],"overridden":["e2e"],"landed":"def","result":"merged","reply":"Merged.","ended":160.0}');
INSERT INTO "ledger" VALUES('promotion','def','',0,200.0,'{"commit":"def","branch":"stable","at":200.0}');
INSERT INTO "ledger" VALUES('snapshot','abc','',0,90.0,'{"commit":"abc","at":90.0,"checks":[{"id":1,"name":"e2e","conclusion":"failed","started":10.0,"ended":80.0,"attempt":1,"link":"","description":""}],"ours":null,"merged_at":null}');
CREATE TABLE marks (
	"key" TEXT NOT NULL, 
	at DOUBLE NOT NULL, 
	PRIMARY KEY ("key")
);
INSERT INTO "marks" VALUES('builds',300.0);
CREATE TABLE results (
	file_id INTEGER NOT NULL, 
	test_id BIGINT NOT NULL, 
	status INTEGER NOT NULL, 
	tries INTEGER NOT NULL, 
	seconds DOUBLE NOT NULL, 
	memory BIGINT NOT NULL, 
	PRIMARY KEY (file_id, test_id)
)
 WITHOUT ROWID

;
INSERT INTO "results" VALUES(1,-8810446322586338441,0,0,3.84806002330151386559e-04,0);
INSERT INTO "results" VALUES(1,-7834043946196832231,4,1,8.94270997378043830394e-04,35741696);
INSERT INTO "results" VALUES(1,-699998687207026222,2,2,1.52032699952542316168e-03,35794944);
INSERT INTO "results" VALUES(1,450423003116199972,1,1,6.51643199853424448519e-03,35794944);
INSERT INTO "results" VALUES(2,-7834043946196832231,4,1,1.5,0);
INSERT INTO "results" VALUES(2,450423003116199972,1,1,90.0,0);
INSERT INTO "results" VALUES(2,5670273165335897568,1,1,20.0,0);
CREATE TABLE runs (
	id INTEGER NOT NULL, 
	"commit" TEXT NOT NULL, 
	job TEXT NOT NULL, 
	attempt INTEGER NOT NULL, 
	build TEXT NOT NULL, 
	branch TEXT NOT NULL, 
	pull_request INTEGER, 
	at DOUBLE NOT NULL, 
	PRIMARY KEY (id), 
	CONSTRAINT one_run UNIQUE ("commit", job, build, attempt)
);
INSERT INTO "runs" VALUES(1,'134bc3f9e9eb28da0accd64ba7c8062e4d241c89','unit',1,'41','main',NULL,1.7985638550157256126e+09);
INSERT INTO "runs" VALUES(2,'134bc3f9e9eb28da0accd64ba7c8062e4d241c89','e2e',2,'','fix',7,1796083200.0);
CREATE TABLE tests (
	id INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	is_exact BOOLEAN NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "tests" VALUES(-8810446322586338441,'test_cart.py::test_print',1);
INSERT INTO "tests" VALUES(-7834043946196832231,'test_cart.py::test_empty',1);
INSERT INTO "tests" VALUES(-699998687207026222,'test_cart.py::test_flaky',1);
INSERT INTO "tests" VALUES(450423003116199972,'test_cart.py::test_add',1);
INSERT INTO "tests" VALUES(5670273165335897568,'test_pay.py::test_card[visa]',0);
CREATE INDEX ix_runs_at ON runs (at);
CREATE INDEX ix_failures_test_id ON failures (test_id);
CREATE INDEX ix_failures_file_id ON failures (file_id);
CREATE INDEX ix_diagnoses_test_id ON diagnoses (test_id);
CREATE INDEX ledger_by_subject ON ledger (kind, subject);
CREATE INDEX ledger_by_is_open ON ledger (kind, is_open);
CREATE INDEX ledger_by_at ON ledger (kind, at);
CREATE INDEX ix_runs_pull_request ON runs (pull_request);
CREATE INDEX runs_by_branch ON runs (branch, at);
COMMIT;
