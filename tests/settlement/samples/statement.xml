<?xml version="1.0" encoding="UTF-8"?>
<Document xmlns="urn:iso:std:iso:20022:tech:xsd:camt.053.001.08">
  <BkToCstmrStmt>
    <GrpHdr><MsgId>M1</MsgId><CreDtTm>2027-01-05T02:00:00</CreDtTm></GrpHdr>
    <Stmt>
      <Id>S1</Id><CreDtTm>2027-01-05T02:00:00</CreDtTm>
      <Acct><Id><IBAN>DE02120300000000202051</IBAN></Id></Acct>
      <Bal><Tp><CdOrPrtry><Cd>CLBD</Cd></CdOrPrtry></Tp><Amt Ccy="EUR">100.00</Amt><CdtDbtInd>CRDT</CdtDbtInd><Dt><Dt>2027-01-04</Dt></Dt></Bal>
      <Ntry>
        <Amt Ccy="EUR">1284.40</Amt><CdtDbtInd>DBIT</CdtDbtInd><Sts><Cd>BOOK</Cd></Sts>
        <BookgDt><Dt>2027-01-04</Dt></BookgDt><BkTxCd/>
        <NtryDtls>
          <Btch><NbOfTxs>2</NbOfTxs></Btch>
          <TxDtls><Refs><EndToEndId>payout-1</EndToEndId></Refs><Amt Ccy="EUR">1234.50</Amt></TxDtls>
          <TxDtls><Refs><EndToEndId>payout-2027-01-04-000000000000002</EndToEndId></Refs><Amt Ccy="EUR">49.9</Amt></TxDtls>
        </NtryDtls>
      </Ntry>
      <Ntry>
        <Amt Ccy="EUR">44.90</Amt><CdtDbtInd>CRDT</CdtDbtInd><Sts><Cd>BOOK</Cd></Sts>
        <BookgDt><DtTm>2027-01-04T16:00:00+01:00</DtTm></BookgDt><BkTxCd/>
        <NtryDtls>
          <TxDtls>
            <Refs><EndToEndId>payout-2027-01-04-000000000000002</EndToEndId></Refs>
            <AmtDtls><InstdAmt><Amt Ccy="EUR">49.90</Amt></InstdAmt></AmtDtls>
            <RtrInf><Rsn><Cd>AC04</Cd></Rsn></RtrInf>
          </TxDtls>
        </NtryDtls>
      </Ntry>
      <Ntry>
        <Amt Ccy="EUR">49.90</Amt><CdtDbtInd>CRDT</CdtDbtInd><Sts><Cd>BOOK</Cd></Sts>
        <BookgDt><Dt>2027-01-04</Dt></BookgDt><BkTxCd/>
        <NtryDtls><TxDtls><Refs><EndToEndId>debit-1</EndToEndId></Refs></TxDtls></NtryDtls>
      </Ntry>
      <Ntry>
        <Amt Ccy="EUR">3.00</Amt><CdtDbtInd>DBIT</CdtDbtInd><Sts><Cd>BOOK</Cd></Sts>
        <BookgDt><Dt>2027-01-04</Dt></BookgDt><BkTxCd/>
      </Ntry>
      <Ntry>
        <Amt Ccy="EUR">49.90</Amt><CdtDbtInd>DBIT</CdtDbtInd><Sts><Cd>PDNG</Cd></Sts><BkTxCd/>
        <NtryDtls><TxDtls><Refs><EndToEndId>payout-3</EndToEndId></Refs></TxDtls></NtryDtls>
      </Ntry>
    </Stmt>
  </BkToCstmrStmt>
</Document>
